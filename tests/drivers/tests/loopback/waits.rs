//! What dropping a call leaves behind.

use std::time::Duration;

use redial::driver::Event;
use redial::{StopReason, WaitReason};
use redial_mock::Mock;
use serde_json::json;
use tokio::sync::mpsc;

use crate::client::{FOREVER, Stack, driver, quick, request};

on_both_drivers!(
    dropping_the_future_ends_a_wait,
    dropping_the_future_frees_its_place,
    a_429_pauses_the_key_though_the_caller_gives_up_on_its_body,
);

async fn dropping_the_future_ends_a_wait(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 529, "headers": [["Retry-After", "100"]]}, {}]));
    let (sender, mut events) = mpsc::unbounded_channel();
    let client = stack.client(driver(quick()).on_event(move |event| {
        let _ = sender.send(match event {
            Event::Wait { reason, .. } => Ok(*reason),
            Event::Stop(stop) => Err(stop.reason()),
            _ => return,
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
