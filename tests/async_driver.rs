//! `Driver::run_async`, on tokio's paused clock.

#![cfg(feature = "tokio")]

use std::future::{pending, ready};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redial::driver::{AsReply, Driver, Event, Failed};
use redial::{CallOptions, Failure, Policy, Reply, StopReason};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

type Sent = Result<(u16, Vec<(&'static str, &'static str)>, &'static str), Failed<io::Error>>;

fn status(status: u16) -> Sent {
    Ok((status, Vec::new(), ""))
}

#[tokio::test(start_paused = true)]
async fn a_hint_is_waited_out() {
    let (driver, started) = (Driver::default(), Instant::now());
    let send = |attempt: redial::driver::Attempt| match attempt.number {
        1 => ready(Ok((529, vec![("Retry-After", "40")], ""))),
        _ => ready(status(200)),
    };
    assert_eq!(driver.run_async(CallOptions::new(), send).await.unwrap().0, 200);
    assert!((40..=50).contains(&started.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_dropped_at_its_timeout() {
    for (idempotent, attempts, reason, seconds) in [
        (false, 1, StopReason::OutcomeUnknown, 180..=180),
        (true, 3, StopReason::AttemptsExhausted, 541..=543),
    ] {
        let (options, started) = (CallOptions::new().idempotent(idempotent), Instant::now());
        let stopped =
            Driver::default().run_async(options, |_| pending::<Sent>()).await.unwrap_err();
        assert_eq!((stopped.stop.reason(), stopped.stop.attempts()), (reason, attempts));
        assert_eq!(stopped.stop.failure(), Some(Failure::TimedOut));
        assert!(stopped.last.is_none());
        assert!(seconds.contains(&started.elapsed().as_secs()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_cuts_an_attempt_short() {
    let options = CallOptions::new().idempotent(true).deadline(Duration::from_secs(30));
    let started = Instant::now();
    let stopped = Driver::default().run_async(options, |_| pending::<Sent>()).await.unwrap_err();
    assert_eq!((stopped.stop.reason(), started.elapsed().as_secs()), (StopReason::Deadline, 30));
}

#[tokio::test(start_paused = true)]
async fn the_last_error_comes_with_the_stop() {
    let refuse = |attempt: redial::driver::Attempt| {
        let error = io::Error::other(format!("refused {}", attempt.number));
        ready(Sent::Err(Failed { failure: Failure::NotSent, error }))
    };
    let stopped = Driver::default().run_async(CallOptions::new(), refuse).await.unwrap_err();
    assert!(!stopped.stop.may_have_run());
    assert_eq!(stopped.last.unwrap().unwrap_err().to_string(), "refused 3");
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_in_flight_may_have_run() {
    let stops = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&stops);
    let driver = Driver::default().on_event(move |event| {
        if let Event::Stop(stop) = event {
            log.lock().unwrap().push((stop.reason(), stop.may_have_run(), stop.retry_in()));
        }
    });
    let call = driver.run_async(CallOptions::new(), |_| pending::<Sent>());
    assert!(timeout(Duration::from_secs(55), call).await.is_err());

    let [(StopReason::Cancelled, true, Some(left))] = stops.lock().unwrap()[..] else {
        panic!("not one cancellation that may have run")
    };
    assert_eq!(left.as_secs_f64().round(), 100.0);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_tasks_keep_the_rate_limit() {
    let (driver, started) = (Driver::default(), Instant::now());
    let mut tasks = JoinSet::new();
    for _ in 0..1000 {
        let driver = driver.clone();
        tasks.spawn(async move {
            driver.run_async(CallOptions::new(), |_| ready(status(200))).await.unwrap();
            started.elapsed()
        });
    }
    let mut sends = tasks.join_all().await;
    sends.sort();
    assert!(sends.windows(61).all(|run| run[60] - run[0] >= Duration::from_secs(60)));
    assert!(sends[999] < Duration::from_secs(980));
}

#[tokio::test(start_paused = true)]
async fn usage_follows_the_paused_clock() {
    let driver = Driver::default();
    driver.run_async(CallOptions::new(), |_| ready(status(200))).await.unwrap();
    assert_eq!(driver.usage().room, Some(59));
    tokio::time::sleep(Duration::from_secs(61)).await;
    assert_eq!(driver.usage().room, Some(60));
}

/// A success that says what it cost.
struct Billed(u64);

impl AsReply for Billed {
    fn as_reply(&self) -> Reply<'_> {
        Reply::status(200)
    }

    fn actual_cost(&self) -> Option<u64> {
        Some(self.0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_corrects_its_calls_cost() {
    for (actual, seconds) in [(10, 0), (90, 60)] {
        let policy = r#"{"rate_limit": {"cost": 100, "per_ms": 60000}}"#;
        let (driver, started) = (Driver::new(Policy::from_json(policy).unwrap()), Instant::now());
        for estimate in [100 - actual, 50] {
            let send = |_| ready(Ok::<_, Failed<io::Error>>(Billed(actual)));
            assert!(driver.run_async(CallOptions::new().cost(estimate), send).await.is_ok());
        }
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}
