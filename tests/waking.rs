//! The drivers' waits in the queue: each ends when it can, and costs a few polls.

#![cfg(feature = "tokio")]

use std::future::{poll_fn, ready};
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;
use std::{io, thread};

use redial::driver::{Cancel, Driver, Event, Failed};
use redial::{CallOptions, Policy, PolicyBuilder};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

type Sent = Result<(u16, Vec<(&'static str, &'static str)>, &'static str), Failed<io::Error>>;

fn ok() -> Sent {
    Ok((200, Vec::new(), ""))
}

fn http() -> PolicyBuilder {
    Policy::builder().extends("http").max_wait(HOUR * 24)
}

fn driver(policy: PolicyBuilder) -> Driver {
    Driver::new(policy.build().unwrap())
}

/// Makes a call whose answer takes `work`.
async fn call(driver: Driver, options: CallOptions, work: Duration) {
    let send = async |_| {
        sleep(work).await;
        ok()
    };
    driver.run_async(options, send).await.unwrap();
}

/// Threads and tasks fall asleep for an hour just as the pause is lifted. One lost wake is a hang.
#[test]
fn real_threads_and_tasks_lose_no_wake() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let options = CallOptions::new();
    for round in 0..300 {
        let (waits, waiting) = mpsc::channel();
        let driver = driver(http().max_in_flight(2)).on_event(move |event| {
            if let Event::Wait { .. } = event {
                let _ = waits.send(());
            }
        });
        let refusal = |_| Sent::Ok((429, vec![("retry-after", "3600")], ""));
        driver.run(options.max_attempts(1), refusal).unwrap_err();

        let (ends, ended) = mpsc::channel();
        for kind in 0..6 {
            let (driver, ends) = (driver.clone(), ends.clone());
            match kind % 3 {
                0 => drop(thread::spawn(move || ends.send(driver.run(options, |_| ok())))),
                1 => drop(thread::spawn(move || {
                    ends.send(driver.run_until(&Cancel::new(), options, |_| ok()))
                })),
                _ => drop(runtime.spawn(async move {
                    ends.send(driver.run_async(options, |_| ready(ok())).await)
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
async fn a_hundred_thousand_queued_calls_take_five_polls_each_at_most() {
    for (policy, seconds) in
        [(http().rate_limit(1000, SECOND), 110), (http().max_in_flight(1000), 100)]
    {
        let (driver, started, mut tasks) = (driver(policy), Instant::now(), JoinSet::new());
        for _ in 0..100_000 {
            let driver = driver.clone();
            tasks.spawn(async move {
                let (mut call, mut polls) = (pin!(call(driver, CallOptions::new(), SECOND)), 0);
                poll_fn(|cx| {
                    polls += 1;
                    call.as_mut().poll(cx)
                })
                .await;
                // One poll is for the answer.
                polls - 1
            });
        }
        let most = tasks.join_all().await.into_iter().max().unwrap();
        assert!(most <= 5, "{most} polls");
        assert!(started.elapsed().as_secs() <= seconds, "{:?}", started.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn an_unpolled_future_ahead_idles_no_slot() {
    for policy in [http().max_in_flight(1), http().rate_limit(1, SECOND * 10)] {
        let (driver, started) = (driver(policy), Instant::now());
        let call = |work| call(driver.clone(), CallOptions::new(), work);
        let (mut first, mut forgotten) = (pin!(call(SECOND * 10)), pin!(call(Duration::ZERO)));
        for future in [first.as_mut(), forgotten.as_mut()] {
            assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        tokio::join!(first, call(Duration::ZERO));
        assert_eq!(started.elapsed().as_secs(), 10);
        timeout(SECOND * 11, forgotten).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_higher_priority_goes_first() {
    let (driver, order) = (driver(http().max_in_flight(1)), Arc::new(Mutex::new(Vec::new())));
    let mut tasks = JoinSet::new();
    for priority in [0, 0, -1, 0, 5] {
        let (driver, order) = (driver.clone(), order.clone());
        tasks.spawn(async move {
            call(driver, CallOptions::new().priority(priority), SECOND).await;
            order.lock().unwrap().push(priority);
        });
    }
    tasks.join_all().await;
    assert_eq!(*order.lock().unwrap(), [0, 5, 0, 0, -1]);
}

#[tokio::test(start_paused = true)]
async fn raising_a_limit_wakes_its_queue() {
    let (driver, started) = (driver(http().rate_limit(1, HOUR)), Instant::now());
    let calls: JoinSet<_> =
        (0..10).map(|_| call(driver.clone(), CallOptions::new(), Duration::ZERO)).collect();
    sleep(SECOND * 7).await;
    assert_eq!(driver.usage().waiting, 9);

    driver.set_limits(&http().rate_limit(10, HOUR).build().unwrap());
    calls.join_all().await;
    assert_eq!(started.elapsed().as_secs(), 7);
}
