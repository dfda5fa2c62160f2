//! Hints, the rate limit and cancellation.

use std::time::Duration;

use redial::driver::Event;
use redial::{StopReason, WaitReason};
use redial_mock::Mock;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::client::{FOREVER, Stack, driver, quick, read, request};
use crate::servers::Server;

on_both_drivers!(
    retry_after_is_obeyed,
    dropping_the_future_ends_a_wait,
    dropping_the_future_frees_its_place,
    dropping_the_future_aborts_the_transfer,
    a_429_pauses_the_key_though_the_caller_gives_up_on_its_body,
    a_thousand_tasks_earn_no_429,
);

async fn retry_after_is_obeyed(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 429, "headers": [["Retry-After", "1"]]}, {}]));
    assert_eq!(stack.quick().send(request("POST", &url)).await.unwrap().status(), 200);
    let [first, second] = &mock.arrivals("x")[..] else { panic!("not two arrivals") };
    assert!(second.at_ms - first.at_ms >= 1000);
}

async fn dropping_the_future_ends_a_wait(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 529, "headers": [["Retry-After", "100"]]}, {}]));
    let (sender, mut events) = mpsc::unbounded_channel();
    let client = stack.client(driver(quick()).on_event(move |event| {
        let _ = sender.send(match event {
            Event::Wait { reason, .. } => Ok(*reason),
            Event::Stop(stop) => Err(stop.reason()),
            other => panic!("unexpected: {other}"),
        });
    }));
    tokio::select! {
        _ = client.send(request("POST", &url)) => panic!("the call did not wait"),
        event = events.recv() => assert_eq!(event, Some(Ok(WaitReason::Hint))),
    }
    assert_eq!(events.try_recv(), Ok(Err(StopReason::Cancelled)));
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn dropping_the_future_frees_its_place(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{}]));
    let driver = driver(quick().rate_limit(1, FOREVER));
    let client = stack.client(driver.clone());
    client.send(request("POST", &url)).await.unwrap();

    let mut queued = Box::pin(client.send(request("POST", &url)));
    assert!(tokio::time::timeout(Duration::ZERO, &mut queued).await.is_err());
    assert_eq!(driver.usage().waiting, 1);
    drop(queued);
    assert_eq!(driver.usage().waiting, 0);
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn dropping_the_future_aborts_the_transfer(stack: Stack) {
    let (sender, mut seen) = mpsc::unbounded_channel();
    let server = Server::start(move |mut stream, _| {
        let sender = sender.clone();
        async move {
            stream.read_u8().await.unwrap();
            sender.send("a request").unwrap();
            let _ = stream.read_to_end(&mut Vec::new()).await;
            sender.send("the end").unwrap();
        }
    });
    let url = format!("http://{}/", server.await.address);
    let client = stack.quick();
    tokio::select! {
        _ = client.send(request("POST", &url)) => panic!("the server never answers"),
        first = seen.recv() => assert_eq!(first, Some("a request")),
    }
    let closed = tokio::time::timeout(Duration::from_secs(60), seen.recv()).await;
    assert_eq!(closed, Ok(Some("the end")));
}

async fn a_thousand_tasks_earn_no_429(stack: Stack) {
    let (requests, per) = (60, Duration::from_millis(200));
    let mock = Mock::start();
    let url = mock.script("x", json!([{}]));
    mock.limit("x", requests as usize, per);
    // The margin stays the 600 ms that it is of a real minute.
    let client =
        stack.client(driver(quick().rate_limit(requests, per).set("rate_limit.margin", 3)));

    let mut tasks = JoinSet::new();
    for _ in 0..1000 {
        let (client, request) = (client.clone(), request("POST", &url));
        tasks.spawn(async move { read(client.send(request).await.unwrap()).await });
    }
    tasks.join_all().await;
    let arrivals = mock.arrivals("x");
    assert_eq!(arrivals.iter().filter(|it| it.status != Some(200)).count(), 0);
    assert_eq!(arrivals.len(), 1000);
}

async fn a_429_pauses_the_key_though_the_caller_gives_up_on_its_body(stack: Stack) {
    let mock = Mock::start();
    let head = [["Retry-After", "100"]];
    let stalled = json!({"status": 429, "headers": head, "body": "{}", "stall_after": 1});
    let (url, driver) = (mock.script("x", json!([stalled])), driver(quick()));
    let client = stack.client(driver.clone());
    let call = tokio::time::timeout(Duration::from_secs(3), client.send(request("POST", &url)));
    assert!(call.await.is_err());
    assert!(driver.usage().paused_for > Some(Duration::from_secs(60)));
}
