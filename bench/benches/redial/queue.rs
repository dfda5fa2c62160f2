//! How the queue's costs grow with the calls that wait, and with the limit.

use std::time::{Duration, Instant};

use criterion::Criterion;
use redial::{Call, CallOptions, Now, Policy, Reply, Retrier, Step};

pub const OPERATIONS: [&str; 3] = ["poll", "return", "cancel"];
/// A name, the calls that wait, and `requests`. The first is the base of comparison.
pub const SIZES: [(&str, usize, u32); 3] = [
    ("20000-waiting", 20_000, 2_000),
    ("200000-waiting", 200_000, 2_000),
    ("ten-times-the-requests", 20_000, 20_000),
];
/// Calls that are timed in each round, spread evenly over the queue.
const SAMPLE: usize = 1_000;

pub fn run(criterion: &mut Criterion) {
    for (index, operation) in OPERATIONS.into_iter().enumerate() {
        let mut group = criterion.benchmark_group(operation);
        group.sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
        for (name, waiting, requests) in SIZES {
            group.bench_function(name, |bench| {
                bench.iter_custom(|rounds| {
                    (0..rounds).map(|_| round(waiting, requests)[index]).sum::<Duration>()
                        / SAMPLE as u32
                });
            });
        }
    }
}

/// Builds a queue, and times each of [`OPERATIONS`] for a sample of calls in scattered order.
fn round(waiting: usize, requests: u32) -> [Duration; 3] {
    let policy =
        Policy::builder().rate_limit(requests, Duration::from_secs(60)).set("retry_budget", ());
    let retrier = Retrier::new(policy.build().unwrap(), 1);
    let at = |micros: usize| Now::from_nanos(micros as u64 * 1_000, 0);
    let polled = |start: usize, now: Now| {
        let mut call = retrier.call(CallOptions::new(), at(start));
        call.poll(now);
        call
    };

    // The sample starts among the others, but is sent before they arrive, and is told to retry.
    let stride = waiting / SAMPLE;
    let mut sample: Vec<Call> = (0..SAMPLE)
        .map(|n| n * 617 % SAMPLE * stride)
        .map(|start| {
            let mut call = retrier.call(CallOptions::new(), at(start));
            call.poll(at(waiting));
            call.handle_reply(1, Reply::status(503), at(waiting)).unwrap();
            call
        })
        .collect();
    let _others: Vec<Call> = (0..requests as usize - SAMPLE)
        .map(|_| 0)
        .chain(0..waiting)
        .map(|start| polled(start, at(waiting)))
        .collect();

    let later = at(10_000_000);
    let mut time = |operation: &dyn Fn(&mut Call)| {
        let start = Instant::now();
        sample.iter_mut().for_each(operation);
        start.elapsed()
    };
    let poll = |call: &mut Call| assert!(matches!(call.poll(later), Step::Wait { .. }));
    let returned = time(&poll);
    [time(&poll), returned, time(&|call| call.cancel(later))]
}
