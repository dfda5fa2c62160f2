//! The blocking driver, with the quickstart's ureq client.

#[path = "../../../../examples/quickstart.rs"]
mod quickstart;

use std::sync::mpsc;
use std::thread;

use quickstart::{agent, post};
use redial::driver::{Cancel, Failed};
use redial::{CallOptions, Failure, MAX_BODY, Stop, StopReason};
use redial_mock::{API_KEY, Mock};
use serde_json::json;

use crate::servers::closed_port;
use crate::{HOUR, SECOND, TIMEOUT, driver, quick};

#[track_caller]
fn stop_of(url: &str) -> Stop {
    let (agent, options) = (agent(), CallOptions::new().attempt_timeout(TIMEOUT));
    let send = |attempt| post(&agent, url, API_KEY, "{}", attempt);
    driver(quick()).run(options, send).unwrap_err().stop
}

#[test]
fn the_quickstart_runs() {
    quickstart::main().unwrap();
}

#[test]
fn a_post_that_may_have_run_or_is_moved_arrives_once() {
    let mock = Mock::start();
    for (step, failure) in [
        (json!({"drop": true}), Some(Failure::Interrupted)),
        (json!({"body": "page", "cut_after": 2}), Some(Failure::Interrupted)),
        (json!({"fault": "hang"}), Some(Failure::TimedOut)),
        (json!({"body": "page", "stall_after": 1}), Some(Failure::TimedOut)),
        (json!({"status": 307, "headers": [["Location", "/run/a"]]}), None),
    ] {
        let stop = stop_of(&mock.script("a", json!([step, {}])));
        assert_eq!((stop.failure(), mock.arrivals("a").len()), (failure, 1), "{step}");
    }
}

#[test]
fn a_refused_connection_is_retried_and_a_bad_url_is_not() {
    let (closed, _held) = closed_port();
    let end = |stop: Stop| (stop.failure(), stop.attempts());
    assert_eq!(end(stop_of(&closed)), (Some(Failure::NotSent), 3));
    assert_eq!(["not a url", "/no/host"].map(stop_of).map(end), [(Some(Failure::Permanent), 1); 2]);
}

#[test]
fn an_error_body_that_is_cut_stalls_or_is_huge_is_decided_by_its_start() {
    let (mock, body) =
        (Mock::start(), r#"{"_tag":"FetchNavigationFailed","url":"https://a.test"}"#);
    for (key, bytes, read) in
        [("cut_after", 40, 40), ("stall_after", 40, 40), ("pad_to", 10_000_000, MAX_BODY)]
    {
        let stop = stop_of(&mock.script("a", json!([{"status": 502, "body": body, key: bytes}])));
        assert_eq!((stop.reason(), stop.body().len()), (StopReason::Rejected, read), "{key}");
    }
}

#[test]
fn cancelling_from_another_thread_ends_a_wait_and_allows_no_more_sends() {
    let ((events, heard), cancel) = (mpsc::channel(), Cancel::new());
    let driver = driver(quick().max_wait(HOUR * 24));
    let driver = driver.on_event(move |event| events.send(event.to_string()).unwrap());
    let signal = cancel.clone();
    thread::spawn(move || {
        let busy = |_| Ok::<_, Failed<()>>((503, [("Retry-After", "3600")], ""));
        for _ in 0..2 {
            driver.run_until(&signal, CallOptions::new(), busy).unwrap_err();
        }
    });

    let next_event = || heard.recv_timeout(SECOND * 60).unwrap();
    assert_eq!(next_event(), "call 1: attempt 1 is sent");
    assert!(next_event().starts_with("call 1: attempt 2 waits 1h"));
    thread::sleep(SECOND / 10); // lets the call fall asleep, so that it has to be woken
    cancel.cancel();
    assert!(next_event().starts_with("call 1: stopped (cancelled)"));
    assert!(next_event().contains(": stopped (cancelled)"));
}
