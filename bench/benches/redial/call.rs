//! A whole call: *success* (admit, 200) and *retry* (admit, 529, wait, admit, 200).

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use redial::driver::{self, Driver, Failed};
use redial::{CallOptions, Now, Policy, Reply, Retrier, Step};

use crate::peer::Peer;
use crate::{BODY, HEADERS};

const SUCCESS: &[u16] = &[200];
const RETRY: &[u16] = &[529, 200];

pub fn run(criterion: &mut Criterion) {
    let peer = Peer::new();
    let peer_call =
        |statuses| peer.call(black_box(statuses), black_box(&HEADERS), black_box(BODY)).unwrap();
    // On the real clock, only a far higher limit admits every call.
    let unhindered =
        Policy::builder().rate_limit(40_000, Duration::from_millis(1)).build().unwrap();
    let driver = Driver::new(unhindered.clone());
    let driver_call = || {
        driver.run(CallOptions::new(), |_| Ok::<_, Failed<()>>((black_box(200), (), []))).unwrap().0
    };

    for (work, statuses) in [("success", SUCCESS), ("retry", RETRY)] {
        let mut group = criterion.benchmark_group(work);
        let (retrier, mut now) = (Retrier::new(Policy::expand(), 1), driver::now());
        group.bench_function("redial", |bench| {
            // Two seconds a call stays under 60 a minute.
            bench.iter(|| {
                call(&retrier, statuses, Duration::from_secs(2), |waited| {
                    now = now + waited;
                    now
                })
            });
        });
        group.bench_function("peer", |bench| bench.iter(|| peer_call(statuses)));
        if statuses == SUCCESS {
            group.bench_function("redial-clocked", |bench| bench.iter(driver_call));
        } else {
            // A driver would sleep. This reads the clock where a driver does, and skips the wait.
            let (retrier, mut skipped) = (Retrier::new(unhindered.clone(), 1), Duration::ZERO);
            group.bench_function("redial-clocked", |bench| {
                bench.iter(|| {
                    call(&retrier, statuses, Duration::ZERO, |waited| {
                        skipped += waited;
                        driver::now() + skipped
                    })
                });
            });
        }
    }

    let mut group = criterion.benchmark_group("two-threads");
    group.bench_function("redial-clocked", |bench| {
        bench.iter_custom(|calls| on_two_threads(calls, driver_call))
    });
    group.bench_function("peer", |bench| {
        bench.iter_custom(|calls| on_two_threads(calls, || peer_call(SUCCESS)))
    });
}

/// `clock` is told how long has been waited, and gives the time. As in a driver, it is read at the
/// start, after a reply that is no success, and after a wait.
#[inline]
fn call(
    retrier: &Retrier,
    statuses: &[u16],
    gap: Duration,
    mut clock: impl FnMut(Duration) -> Now,
) {
    let mut now = clock(gap);
    let mut call = retrier.call(CallOptions::new(), now);
    loop {
        match call.poll(now) {
            Step::Send { attempt, .. } => {
                let status = black_box(statuses)[attempt as usize - 1];
                if status >= 400 {
                    now = clock(Duration::ZERO);
                }
                call.handle_reply(
                    attempt,
                    Reply::response(status, black_box(&HEADERS), black_box(BODY)),
                    now,
                )
                .unwrap();
            }
            Step::Wait { delay, .. } => now = clock(delay),
            Step::Done => return,
            other => panic!("{other:?}"),
        }
    }
}

/// The time for each of two threads to make `calls` calls on one key.
fn on_two_threads<T>(calls: u64, call: impl Fn() -> T + Sync) -> Duration {
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..calls).for_each(|_| drop(black_box(call()))));
        }
    });
    start.elapsed()
}
