//! What the hook, `tracing` and errors say, and what they must not.

use std::error::Error;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};

use redial::PolicyBuilder;
use redial::driver::Driver;
use redial::driver::reqwest::no_response;
use redial_mock::Mock;
use serde_json::json;
use tracing::span::{Attributes, Id, Record};

use crate::servers::{closed_port, tls_before};
use crate::{SECOND, driver, quick, reqwest_on};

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
fn watched(policy: PolicyBuilder) -> (Driver, Arc<Mutex<String>>) {
    let _ = tracing::subscriber::set_global_default(Tracer);
    TRACED.take();
    let heard = Arc::<Mutex<String>>::default();
    let log = Arc::clone(&heard);
    let driver = driver(policy.set("backoff.jitter", 0))
        .on_event(move |event| writeln!(log.lock().unwrap(), "{event} | {event:?}").unwrap());
    (driver, heard)
}

#[tokio::test]
async fn each_step_is_reported() {
    let (mock, (driver, heard)) = (Mock::start(), watched(quick()));
    let step = |status, tag| json!({"status": status, "body": json!({"_tag": tag}).to_string()});
    let url = mock.script("x", json!([step(408, "Slow"), step(403, "FetchBlocked"), {}]));
    let client = reqwest_on(driver);
    for _ in 0..2 {
        client.post(&url).send().await.unwrap();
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

#[tokio::test]
async fn no_secret_reaches_an_event_or_an_error() {
    let (mock, (closed, _held)) = (Mock::start(), closed_port());
    let echo = json!({"_tag": "Echo", "key": "s3cret"}).to_string();
    let urls = [
        mock.script("echo", json!([{"status": 408, "body": echo, "headers": [["k", "s3cret"]]}])),
        mock.script("reset", json!([{"status": 408, "body": echo}, {"drop": true}])),
        closed,
        tls_before(&mock).await.0,
    ];
    let (driver, heard) = watched(quick());
    let client = reqwest_on(driver);
    let mut errors = String::new();
    for url in &urls {
        let request = client.post(format!("{url}?key=s3cret")).header("x-expand-api-key", "s3cret");
        if let Err(error) = request.body("s3cret").send().await {
            let end = no_response(&error).unwrap();
            for error in std::iter::successors(Some(end as &dyn Error), |&it| it.source()) {
                writeln!(errors, "{error} | {error:?}").unwrap();
            }
        }
    }

    let (traced, heard) = (TRACED.take(), heard.lock().unwrap().clone());
    assert_eq!(traced.matches("stopped").count(), urls.len());
    assert_eq!(heard.matches("stopped").count(), urls.len());
    assert_eq!(errors.matches("NoResponse").count(), urls.len() - 1);
    for text in [traced, heard, errors] {
        assert!(!text.contains("s3cret"), "{text}");
    }
}

#[tokio::test]
async fn dropping_a_call_that_waits_is_reported_and_frees_its_place() {
    let (mock, (driver, heard)) = (Mock::start(), watched(quick().rate_limit(1, SECOND * 100)));
    let (url, client) = (mock.script("x", json!([])), reqwest_on(driver.clone()));
    client.post(&url).send().await.unwrap();
    assert!(tokio::time::timeout(SECOND / 100, client.post(&url).send()).await.is_err());
    assert!(heard.lock().unwrap().contains("call 2: stopped (cancelled)"));
    assert_eq!((driver.usage().waiting, mock.arrivals("x").len()), (0, 1));
}
