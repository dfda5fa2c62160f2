//! What is sent again, and what is not.

use std::io::ErrorKind;
use std::time::Duration;

use http_body_util::{BodyExt, Either, Full};
use redial::{CallOptions, Failure, Stop, StopReason};
use redial_mock::Mock;
use serde_json::json;

use crate::client::{PAYLOAD, Stack, driver, io_kind, quick, read, request, stop_of, with};
use crate::servers::{ClosedPort, Server};

on_both_drivers!(
    a_post_whose_warm_connection_dies_arrives_once,
    only_an_idempotent_request_is_sent_again_after_a_reset,
    a_refused_connection_is_retried,
    a_transport_error_comes_with_its_stop,
    a_stop_before_any_send_is_an_error,
    a_tagged_504_is_not_retried,
    a_stream_is_sent_once,
    a_post_that_times_out_arrives_once,
    a_refused_certificate_is_not_retried,
    a_post_that_is_redirected_to_a_closed_port_arrives_once,
    the_key_follows_no_redirect,
);

async fn a_post_whose_warm_connection_dies_arrives_once(stack: Stack) {
    let (mock, client) = (Mock::start(), stack.quick());
    let url = mock.script("x", json!([{}, {"drop": true}, {}]));
    read(client.send(request("POST", &url)).await.unwrap()).await;
    tokio::task::yield_now().await; // lets the connection return to the pool

    let end = client.send(request("POST", &url)).await.unwrap_err();
    assert_eq!(end.stop.reason(), StopReason::OutcomeUnknown);
    assert_eq!(end.stop.failure(), Some(Failure::Interrupted));
    let connections: Vec<_> = mock.arrivals("x").iter().map(|it| it.connection).collect();
    assert_eq!(connections, [1, 1]);
}

async fn only_an_idempotent_request_is_sent_again_after_a_reset(stack: Stack) {
    let (mock, client) = (Mock::start(), stack.quick());
    let (unset, said) = (CallOptions::new(), |yes| CallOptions::new().idempotent(yes));
    for (method, key, options, arrivals) in [
        ("GET", None, unset, 2),
        ("DELETE", None, unset, 2),
        ("PATCH", None, unset, 1),
        ("POST", Some("idempotency-key"), unset, 2),
        ("POST", Some("x-idempotency-key"), unset, 2),
        ("POST", None, said(true), 2),
        ("GET", None, said(false), 1),
    ] {
        let url = mock.script("x", json!([{"drop": true}, {}]));
        let mut request = with(options, request(method, &url));
        if let Some(name) = key {
            request.headers_mut().insert(name, 7.into());
        }
        assert_eq!(client.send(request).await.is_ok(), arrivals == 2, "{method} {key:?}");
        let seen = mock.arrivals("x");
        assert_eq!(seen.len(), arrivals, "{method} {key:?}");
        assert!(seen.iter().all(|it| it.body == if method == "POST" { PAYLOAD } else { "" }));
        assert!(key.is_none_or(|name| seen.iter().all(|it| it.header(name) == Some("7"))));
    }
}

async fn a_refused_connection_is_retried(stack: Stack) {
    let (mock, port) = (std::sync::Arc::new(Mock::start()), ClosedPort::new());
    mock.script("x", json!([{}]));
    let url = format!("{}/run/x", port.url());
    let (port, target) = (std::sync::Mutex::new(Some(port)), mock.clone());
    let driver = driver(quick()).on_event(move |_| {
        port.lock().unwrap().take().expect("there is one wait").open_to(&target);
    });

    let answer = stack.client(driver.clone()).send(request("POST", &url)).await.unwrap();
    assert_eq!(answer.status(), 200);
    assert!(answer.extensions().get::<Stop>().is_none());
    assert_eq!((driver.usage().sends, mock.arrivals("x").len()), (2, 1));
}

async fn a_transport_error_comes_with_its_stop(stack: Stack) {
    let port = ClosedPort::new();
    let end = stack.quick().send(request("POST", &port.url())).await.unwrap_err();
    assert_eq!((end.stop.reason(), end.stop.attempts()), (StopReason::AttemptsExhausted, 3));
    assert!(!end.stop.may_have_run());
    assert_eq!(io_kind(&end), Some(ErrorKind::ConnectionRefused));
}

async fn a_stop_before_any_send_is_an_error(stack: Stack) {
    let (mock, client) = (Mock::start(), stack.client(driver(quick().quota(1, true))));
    let url = mock.script("x", json!([{}]));
    client.send(request("POST", &url)).await.unwrap();

    let end = client.send(request("POST", &url)).await.unwrap_err();
    assert_eq!((end.stop.reason(), end.stop.attempts()), (StopReason::QuotaExhausted, 0));
    assert!(end.error.is_none());
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn a_tagged_504_is_not_retried(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 504, "body": r#"{"_tag":"Late"}"#}, {}]));
    let answer = stack.quick().send(request("GET", &url)).await.unwrap();
    let stop = stop_of(&answer);
    assert_eq!((stop.reason(), stop.tag()), (StopReason::OutcomeUnknown, Some("Late")));
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn a_stream_is_sent_once(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 408}, {}]));
    let stream = Full::from(PAYLOAD).map_err(Into::into).boxed();
    let request = request("PUT", &url).map(|_| Either::Right(stream));

    let answer = stack.quick().send(with(CallOptions::new().max_attempts(5), request)).await;
    assert_eq!(stop_of(&answer.unwrap()).reason(), StopReason::AttemptsExhausted);
    let bodies: Vec<_> = mock.arrivals("x").into_iter().map(|it| it.body).collect();
    assert_eq!(bodies, [PAYLOAD]);
}

async fn a_post_that_times_out_arrives_once(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"delay_ms": 3_600_000}, {}]));
    let options = CallOptions::new().attempt_timeout(Duration::from_secs(2));
    let end = stack.quick().send(with(options, request("POST", &url))).await.unwrap_err();
    assert_eq!(end.stop.reason(), StopReason::OutcomeUnknown);
    assert_eq!(end.stop.failure(), Some(Failure::TimedOut));
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn a_refused_certificate_is_not_retried(stack: Stack) {
    let server = Server::self_signed().await;
    let url = format!("https://{}/", server.address);
    let end = stack.quick().send(request("GET", &url)).await.unwrap_err();
    assert_eq!(end.stop.reason(), StopReason::Rejected);
    assert!(matches!(end.cause(), Some(rustls::Error::InvalidCertificate(_))));
    assert_eq!(server.connections(), 1);
}

async fn a_post_that_is_redirected_to_a_closed_port_arrives_once(stack: Stack) {
    let (mock, port) = (Mock::start(), ClosedPort::new());
    let url = mock.script("x", json!([{"status": 303, "headers": [["location", port.url()]]}]));
    assert_eq!(stack.quick().send(request("POST", &url)).await.unwrap().status(), 303);
    assert_eq!(mock.arrivals("x").len(), 1);
}

async fn the_key_follows_no_redirect(stack: Stack) {
    let (mock, other) = (Mock::start(), Mock::start());
    let elsewhere = other.script("x", json!([{}]));
    let url = mock.script("x", json!([{"status": 307, "headers": [["location", elsewhere]]}]));
    let mut request = request("GET", &url);
    request.headers_mut().insert("x-expand-api-key", 1234.into());

    assert_eq!(stack.quick().send(request).await.unwrap().status(), 307);
    assert_eq!(mock.arrivals("x")[0].header("x-expand-api-key"), Some("1234"));
    assert!(other.arrivals("x").is_empty());
}
