//! What the hook, `tracing` and errors say, and what they must not.

use std::error::Error;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};

use redial::driver::Driver;
use redial_mock::Mock;
use serde_json::json;
use tracing::span::{Attributes, Id, Record};

use crate::client::{PAYLOAD, Stack, driver, quick, request};
use crate::servers::{ClosedPort, Server};

on_both_drivers!(each_step_is_reported, no_secret_reaches_an_event_or_an_error);

thread_local! {
    /// redial's `tracing` events. A test's runtime has one thread.
    static TRACED: std::cell::RefCell<String> = const { std::cell::RefCell::new(String::new()) };
}

/// Global, since `tracing` caches for all threads whether anybody listens.
struct Tracer;

impl tracing::Subscriber for Tracer {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        metadata.target().starts_with("redial")
    }

    fn event(&self, event: &tracing::Event<'_>) {
        TRACED.with_borrow_mut(|text| {
            write!(text, "{}", event.metadata().level()).unwrap();
            event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
                write!(text, " {field}={value:?}").unwrap();
            });
            text.push('\n');
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        panic!("this test must learn to read redial's spans")
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// A driver, and what its hook has heard in both of an event's printed forms.
fn watched() -> (Driver, Arc<Mutex<String>>) {
    let _ = tracing::subscriber::set_global_default(Tracer);
    TRACED.take();
    let heard = Arc::<Mutex<String>>::default();
    let log = Arc::clone(&heard);
    let driver = driver(quick().set("backoff.jitter", 0))
        .on_event(move |event| writeln!(log.lock().unwrap(), "{event} | {event:?}").unwrap());
    (driver, heard)
}

async fn each_step_is_reported(stack: Stack) {
    let (mock, (driver, heard)) = (Mock::start(), watched());
    let step = |status, tag| json!({"status": status, "body": json!({"_tag": tag}).to_string()});
    let url = mock.script("x", json!([step(408, "Slow"), step(403, "FetchBlocked"), {}]));
    let client = stack.client(driver);
    for _ in 0..2 {
        client.send(request("POST", &url)).await.unwrap();
    }

    assert_eq!(
        TRACED.take(),
        "DEBUG message=sending call=1 attempt=1\n\
         INFO message=waiting call=1 attempt=2 reason=\"backoff\" delay_ms=5 status=408 tag=Slow\n\
         DEBUG message=sending call=1 attempt=2\n\
         WARN message=stopped call=1 attempt=2 reason=\"rejected\" may_have_run=false status=403 \
         tag=FetchBlocked\n\
         DEBUG message=sending call=2 attempt=1\n\
         DEBUG message=done call=2 attempt=1 status=200\n"
    );
    let heard = heard.lock().unwrap();
    let starts = [
        "call 1: attempt 1 is sent |",
        "call 1: attempt 2 waits 5ms (backoff) after 408 Slow |",
        "call 1: attempt 2 is sent |",
        "call 1: stopped (rejected): ",
        "call 2: attempt 1 is sent |",
        "call 2: done with 200 on attempt 1 |",
    ];
    assert_eq!(heard.lines().count(), starts.len(), "{heard}");
    assert!(heard.lines().zip(starts).all(|(line, start)| line.starts_with(start)), "{heard}");
}

async fn no_secret_reaches_an_event_or_an_error(stack: Stack) {
    let (mock, port) = (Mock::start(), ClosedPort::new());
    let (tls, _) = Server::tls_before(&mock).await;
    let echo = json!({"_tag": "Echo", "key": "s3cret", "request": PAYLOAD}).to_string();
    let urls = [
        mock.script("echo", json!([{"status": 408, "body": echo, "headers": [["k", "s3cret"]]}])),
        mock.script("reset", json!([{"status": 408, "body": echo}, {"drop": true}])),
        format!("{}/", port.url()),
        format!("https://{}/", tls.address),
    ];
    let (driver, heard) = watched();
    let client = stack.client(driver);
    let mut errors = String::new();
    for url in &urls {
        let mut request = request("POST", &format!("{url}?key=s3cret"));
        request.headers_mut().insert("x-expand-api-key", "s3cret".parse().unwrap());
        if let Err(end) = client.send(request).await {
            for error in std::iter::successors(Some(&end as &dyn Error), |&it| it.source()) {
                writeln!(errors, "{error} | {error:?}").unwrap();
            }
        }
    }

    let (traced, heard) = (TRACED.take(), heard.lock().unwrap().clone());
    assert_eq!(traced.matches("stopped").count(), urls.len());
    assert_eq!(heard.matches("stopped").count(), urls.len());
    assert_eq!(errors.matches("NoResponse").count(), urls.len() - 1);
    for text in [traced, heard, errors] {
        assert!(!text.contains("s3cret") && !text.contains("private-page"), "{text}");
    }
}
