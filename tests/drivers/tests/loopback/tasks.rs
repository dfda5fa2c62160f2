//! `Driver::run_async`, and the drivers' waits in the queue.

use std::future::{pending, poll_fn, ready};
use std::pin::pin;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use redial::driver::{AsReply, Attempt, Cancel, Driver, Event, Failed};
use redial::{CallOptions, Failure, Policy, Reply, StopReason};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::{HOUR, SECOND, driver, patient};

type Sent = Result<(u16, &'static [(&'static str, &'static str)], [u8; 0]), Failed<io::Error>>;
const OK: Sent = Ok((200, &[], []));

/// Makes a call whose answer takes `work`.
async fn call(driver: Driver, work: Duration) {
    let send = async |_| {
        sleep(work).await;
        OK
    };
    driver.run_async(CallOptions::new(), send).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_dropped_at_its_timeout_or_the_deadline() {
    let read = CallOptions::new().idempotent(true);
    for (options, reason, seconds) in [
        (CallOptions::new(), StopReason::OutcomeUnknown, 180..=180),
        (read, StopReason::AttemptsExhausted, 541..=543),
        (read.deadline(SECOND * 30), StopReason::Deadline, 30..=30),
    ] {
        let (driver, started) = (Driver::default(), Instant::now());
        let stopped = driver.run_async(options, |_| pending::<Sent>()).await.unwrap_err();
        let stop = &stopped.stop;
        assert_eq!((stop.reason(), stop.failure()), (reason, Some(Failure::TimedOut)));
        assert!(stopped.last.is_none() && seconds.contains(&started.elapsed().as_secs()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_error_comes_with_the_stop() {
    let refuse = |attempt: Attempt| {
        let error = io::Error::other(format!("refused {}", attempt.number));
        ready(Sent::Err(Failed { failure: Failure::NotSent, error }))
    };
    let stopped = Driver::default().run_async(CallOptions::new(), refuse).await.unwrap_err();
    assert_eq!(stopped.last.unwrap().unwrap_err().to_string(), "refused 3");
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_in_flight_may_have_run() {
    let (stops, heard) = mpsc::channel();
    let driver = Driver::default().on_event(move |event| {
        if let Event::Stop(stop) = event {
            stops.send((stop.reason(), stop.may_have_run(), stop.retry_in())).unwrap();
        }
    });
    let call = driver.run_async(CallOptions::new(), |_| pending::<Sent>());
    assert!(timeout(SECOND * 55, call).await.is_err());
    let (reason, may_have_run, left) = heard.try_recv().unwrap();
    assert_eq!((reason, may_have_run), (StopReason::Cancelled, true));
    assert_eq!(left.unwrap().as_secs_f64().round(), 100.0);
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

/// Threads and tasks fall asleep for an hour just as the pause is lifted. One lost wake is a hang.
#[test]
fn real_threads_and_tasks_lose_no_wake() {
    let (runtime, options) = (tokio::runtime::Runtime::new().unwrap(), CallOptions::new());
    for round in 0..300 {
        let (waits, waiting) = mpsc::channel();
        let driver = driver(patient().max_in_flight(2)).on_event(move |event| {
            if let Event::Wait { .. } = event {
                let _ = waits.send(());
            }
        });
        let refusal = |_| Sent::Ok((429, &[("retry-after", "3600")], []));
        driver.run(options.max_attempts(1), refusal).unwrap_err();

        let (ends, ended) = mpsc::channel();
        for kind in 0..6 {
            let (driver, ends) = (driver.clone(), ends.clone());
            match kind % 3 {
                0 => drop(thread::spawn(move || ends.send(driver.run(options, |_| OK)))),
                1 => drop(thread::spawn(move || {
                    ends.send(driver.run_until(&Cancel::new(), options, |_| OK))
                })),
                _ => drop(runtime.spawn(async move {
                    ends.send(driver.run_async(options, |_| ready(OK)).await)
                })),
            }
        }
        waiting.iter().nth(round % 6);
        driver.lift_pause();
        for _ in 0..6 {
            ended.recv_timeout(SECOND * 120).expect("a wake was lost").unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_queued_calls_keep_the_limit_and_take_five_polls_each_at_most() {
    for policy in [patient().rate_limit(1000, SECOND), patient().max_in_flight(1000)] {
        let (driver, started, mut tasks) = (driver(policy), Instant::now(), JoinSet::new());
        for driver in std::iter::repeat_n(driver, 100_000) {
            tasks.spawn(async move {
                let (mut call, mut polls) = (pin!(call(driver, SECOND)), 0);
                poll_fn(|cx| {
                    polls += 1;
                    call.as_mut().poll(cx)
                })
                .await;
                polls - 1 // one is for the answer
            });
        }
        let most = tasks.join_all().await.into_iter().max().unwrap();
        assert!(most <= 5, "{most} polls");
        assert!((100..=110).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn raising_a_limit_wakes_its_queue() {
    let (driver, started) = (driver(patient().rate_limit(1, HOUR)), Instant::now());
    let calls: JoinSet<_> = (0..10).map(|_| call(driver.clone(), Duration::ZERO)).collect();
    sleep(SECOND * 7).await;
    assert_eq!(driver.usage().waiting, 9);

    driver.set_limits(&patient().rate_limit(10, HOUR).build().unwrap());
    calls.join_all().await;
    assert_eq!((started.elapsed().as_secs(), driver.usage().room), (7, Some(0)));
    sleep(HOUR * 2).await;
    assert_eq!(driver.usage().room, Some(10), "usage follows the paused clock");
}
