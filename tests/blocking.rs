//! The blocking driver with the quickstart's ureq client, counting arrivals at the server.

#[path = "../examples/quickstart.rs"]
mod quickstart;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use quickstart::{Response, agent, post};
use redial::driver::{Cancel, Driver, Stopped};
use redial::{CallOptions, Failure, MAX_BODY, Policy, Stop, StopReason};
use redial_mock::{API_KEY, Mock};
use serde_json::json;

type Outcome = Result<Response, Box<Stopped<Response, ureq::Error>>>;

/// The `expand` policy with a short backoff, and the patience for a very long hint.
fn driver() -> Driver {
    let short = Duration::from_millis(1);
    let policy = Policy::builder().backoff(short, short).max_wait(Duration::from_secs(86_400));
    Driver::new(policy.build().unwrap())
}

fn send(driver: &Driver, options: CallOptions, url: &str) -> Outcome {
    let agent = agent();
    driver.run(options, |attempt| post(&agent, url, API_KEY, "{}", attempt)).map_err(Box::new)
}

#[track_caller]
fn stop_of(url: &str) -> Stop {
    send(&driver(), CallOptions::new(), url).unwrap_err().stop
}

#[test]
fn the_quickstart_runs() {
    quickstart::main().unwrap();
}

#[test]
fn retry_after_is_obeyed_and_the_request_is_sent_again_whole() {
    for status in [429, 529] {
        let mock = Mock::start();
        let refusal = json!({"status": status, "headers": [["Retry-After", "1"]]});
        let url = mock.script("a", json!([refusal, {"body": "page"}]));
        assert_eq!(send(&driver(), CallOptions::new(), &url).unwrap().2, b"page");

        let [first, second] = &mock.arrivals("a")[..] else { panic!("two arrivals") };
        assert!(second.at_ms - first.at_ms >= 1_000);
        assert_eq!((&*second.body, second.header("x-expand-api-key")), ("{}", Some(API_KEY)));
    }
}

#[test]
fn a_post_whose_warm_connection_dies_arrives_once() {
    let (mock, agent, driver) = (Mock::start(), agent(), driver());
    let url = mock.script("a", json!([{}, {"drop": true}, {}]));
    let send = |attempt| post(&agent, &url, API_KEY, "{}", attempt);
    driver.run(CallOptions::new(), send).unwrap();
    let stopped = driver.run(CallOptions::new(), send).unwrap_err();

    assert_eq!(stopped.stop.reason(), StopReason::OutcomeUnknown);
    assert_eq!(stopped.stop.failure(), Some(Failure::Interrupted));
    assert!(matches!(stopped.last, Some(Err(ureq::Error::Io(_)))));
    let [warming, dropped] = &mock.arrivals("a")[..] else { panic!("two arrivals") };
    assert_eq!(warming.connection, dropped.connection);
}

#[test]
fn a_refused_connection_is_retried() {
    // The client's end of a connection holds a port on which nothing can listen.
    let mock = Mock::start();
    let held = std::net::TcpStream::connect(mock.url().trim_start_matches("http://")).unwrap();
    let stop = stop_of(&format!("http://{}/", held.local_addr().unwrap()));

    assert_eq!((stop.reason(), stop.attempts()), (StopReason::AttemptsExhausted, 3));
    assert_eq!((stop.failure(), stop.may_have_run()), (Some(Failure::NotSent), false));
}

#[test]
fn a_bad_url_is_not_retried() {
    for url in ["not a url", "/no/host"] {
        let stop = stop_of(url);
        assert_eq!((stop.failure(), stop.attempts()), (Some(Failure::Permanent), 1), "{url}");
    }
}

#[test]
fn the_key_follows_no_redirect() {
    let (mock, other) = (Mock::start(), Mock::start());
    let elsewhere = other.script("a", json!([]));
    let url = mock.script("a", json!([{"status": 307, "headers": [["Location", elsewhere]]}]));
    assert_eq!(stop_of(&url).reason(), StopReason::Rejected);
    assert_eq!((mock.arrivals("a").len(), other.arrivals("a").len()), (1, 0));
}

#[test]
fn a_reply_that_never_comes_or_never_ends_times_out_and_is_not_repeated() {
    for step in [json!({"delay_ms": 3_600_000}), json!({"body": "page", "stall_after": 1})] {
        let mock = Mock::start();
        let url = mock.script("a", json!([step]));
        let options = CallOptions::new().attempt_timeout(Duration::from_secs(2));
        let stop = send(&driver(), options, &url).unwrap_err().stop;
        assert_eq!((stop.failure(), mock.arrivals("a").len()), (Some(Failure::TimedOut), 1));
    }
}

#[test]
fn a_success_that_is_cut_short_is_no_success() {
    let mock = Mock::start();
    let stop = stop_of(&mock.script("a", json!([{"body": "page", "cut_after": 2}])));
    assert_eq!((stop.reason(), mock.arrivals("a").len()), (StopReason::OutcomeUnknown, 1));
}

#[test]
fn an_error_body_that_is_cut_stalls_or_is_huge_is_decided_by_its_start() {
    let body = r#"{"_tag":"FetchNavigationFailed","url":"https://example.com"}"#;
    for (key, bytes, read) in
        [("cut_after", 40, 40), ("stall_after", 40, 40), ("pad_to", 100_000_000, MAX_BODY)]
    {
        let mock = Mock::start();
        let url = mock.script("a", json!([{"status": 502, "body": body, key: bytes}]));
        let options = CallOptions::new().idempotent(true).attempt_timeout(Duration::from_secs(2));
        let stop = send(&driver(), options, &url).unwrap_err().stop;
        assert_eq!((stop.reason(), stop.body().len()), (StopReason::Rejected, read), "{key}");
        assert_eq!(mock.arrivals("a").len(), 1);
    }
}

#[test]
fn cancelling_from_another_thread_ends_a_wait_of_an_hour() {
    let mock = Mock::start();
    let url = mock.script("a", json!([{"status": 503, "headers": [["Retry-After", "3600"]]}]));
    let (events, heard) = mpsc::channel();
    let driver = driver().on_event(move |event| events.send(event.to_string()).unwrap());
    let cancel = Cancel::new();
    let signal = cancel.clone();
    let call = thread::spawn(move || {
        let send = |attempt| post(&agent(), &url, API_KEY, "{}", attempt);
        driver.run_until(&signal, CallOptions::new(), send).unwrap_err().stop
    });

    let next_event = || heard.recv_timeout(Duration::from_secs(60)).unwrap();
    assert_eq!(next_event(), "call 1: attempt 1 is sent");
    assert!(next_event().starts_with("call 1: attempt 2 waits 1h"));
    // Lets the call fall asleep, so that it has to be woken.
    thread::sleep(Duration::from_millis(100));
    cancel.cancel();
    assert!(next_event().starts_with("call 1: stopped (cancelled)"));
    assert_eq!(call.join().unwrap().reason(), StopReason::Cancelled);
    assert_eq!(mock.arrivals("a").len(), 1);
}

#[test]
fn a_call_that_is_cancelled_before_it_starts_sends_nothing() {
    let (mock, cancel) = (Mock::start(), Cancel::new());
    let url = mock.script("a", json!([]));
    cancel.cancel();
    let send = |attempt| post(&agent(), &url, API_KEY, "{}", attempt);
    let stopped = driver().run_until(&cancel, CallOptions::new(), send).unwrap_err();
    assert_eq!((stopped.stop.reason(), mock.arrivals("a").len()), (StopReason::Cancelled, 0));
}

#[test]
fn threads_on_one_driver_earn_no_429_from_a_sliding_window() {
    let mock = Mock::start();
    let url = mock.script("a", json!([]));
    mock.limit("a", 5, Duration::from_millis(500));
    // The margin is wide, for a busy machine.
    let policy = r#"{"rate_limit": {"requests": 5, "per_ms": 500, "margin": 3}}"#;
    let driver = Driver::new(Policy::from_json(policy).unwrap());
    thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| send(&driver, CallOptions::new(), &url).unwrap());
        }
    });
    let statuses: Vec<_> = mock.arrivals("a").iter().map(|arrival| arrival.status).collect();
    assert_eq!(statuses, [Some(200); 10]);
}
