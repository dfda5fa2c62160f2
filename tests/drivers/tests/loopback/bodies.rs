//! What the caller gets of a response's body.

use std::io::ErrorKind;
use std::time::Duration;

use http_body::Body;
use http_body_util::BodyExt;
use redial::{CallOptions, MAX_BODY, StopReason};
use redial_mock::Mock;
use serde_json::json;
use tokio::time::timeout;

use crate::client::{FOREVER, Stack, io_kind, read, request, stop_of, with};

const TAGGED: &str = r#"{"_tag":"FetchCaptureTimeout","timeoutMs":150000}"#;

on_both_drivers!(
    the_last_error_is_readable,
    an_error_body_of_any_size_comes_whole,
    a_stalled_error_body_decides_by_its_start,
    a_cut_error_body_decides_and_then_fails,
    a_success_streams_within_the_timeout,
    a_whole_error_body_outlasts_the_timeout,
);

async fn the_last_error_is_readable(stack: Stack) {
    let mock = Mock::start();
    let step = |name| json!({"status": 408, "body": name, "headers": [["x-step", name]]});
    let url = mock.script("x", json!([step("first"), step("second"), step("third")]));
    let answer = stack.quick().send(request("POST", &url)).await.unwrap();

    assert_eq!(stop_of(&answer).reason(), StopReason::AttemptsExhausted);
    assert_eq!(answer.headers()["x-step"], "third");
    assert_eq!(read(answer).await, "third");
    assert_eq!(mock.arrivals("x").len(), 3);
}

async fn an_error_body_of_any_size_comes_whole(stack: Stack) {
    let (mock, client) = (Mock::start(), stack.quick());
    for size in [0, 1, MAX_BODY - 1, MAX_BODY, MAX_BODY + 1, 1_000_000] {
        let mut body: String = (0..size / 4 + 1).map(|n| format!("{n:>6},")).collect();
        body.truncate(size);
        let url = mock.script("x", json!([{"status": 400, "body": body}]));
        let answer = client.send(request("POST", &url)).await.unwrap();

        assert!(stop_of(&answer).body() == &body.as_bytes()[..size.min(MAX_BODY)], "{size}");
        assert_eq!(answer.body().size_hint().exact(), Some(size as u64));
        assert!(read(answer).await == body, "{size}");
    }
}

async fn a_stalled_error_body_decides_by_its_start(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 504, "body": TAGGED, "stall_after": 30}, {}]));
    let request = with(CallOptions::new().attempt_timeout(FOREVER), request("GET", &url));
    let client = stack.quick();
    let mut answer = timeout(Duration::from_secs(60), client.send(request)).await.unwrap().unwrap();

    // Without its tag, this GET would have been sent again.
    assert_eq!(stop_of(&answer).tag(), Some("FetchCaptureTimeout"));
    assert_eq!(mock.arrivals("x").len(), 1);
    let start = answer.body_mut().frame().await.unwrap().unwrap();
    assert_eq!(start.into_data().unwrap(), TAGGED[..30]);
}

async fn a_cut_error_body_decides_and_then_fails(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 504, "body": TAGGED, "cut_after": 30}, {}]));
    let answer = stack.quick().send(request("GET", &url)).await.unwrap();
    assert_eq!(stop_of(&answer).tag(), Some("FetchCaptureTimeout"));

    let mut body = answer.into_body();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), TAGGED[..30]);
    let error = body.frame().await.unwrap().unwrap_err();
    assert_eq!(io_kind(&*error), Some(ErrorKind::UnexpectedEof));
}

async fn a_success_streams_within_the_timeout(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"body": "first, and never the rest", "stall_after": 5}]));
    let mut body = stack.quick().send(request("GET", &url)).await.unwrap().into_body();
    assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "first");

    tokio::time::pause();
    let paused = tokio::time::Instant::now();
    let error = body.frame().await.unwrap().unwrap_err();
    assert_eq!(io_kind(&*error), Some(ErrorKind::TimedOut));
    assert!((120..=180).contains(&paused.elapsed().as_secs()));
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn a_whole_error_body_outlasts_the_timeout(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 504, "body": TAGGED}]));
    let answer = stack.quick().send(request("POST", &url)).await.unwrap();
    tokio::time::pause();
    tokio::time::sleep(FOREVER).await;
    assert_eq!(read(answer).await, TAGGED);
}
