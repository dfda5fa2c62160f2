//! How the queue's costs grow with the calls that wait, and with the limit.

use std::time::{Duration, Instant};

use redial::sim::Scenario;
use redial::{Call, CallOptions, Now, Policy, Reply, Retrier, Step};

use crate::median;

const OPERATIONS: [&str; 3] = ["poll", "return", "cancel"];
/// A name, the calls that wait, and `requests`. The first is the base of comparison.
const SIZES: [(&str, usize, u32); 3] = [
    ("20000-waiting", 20_000, 2_000),
    ("200000-waiting", 200_000, 2_000),
    ("ten-times-the-requests", 20_000, 20_000),
];
/// Calls that are timed in each round, spread evenly over the queue.
const SAMPLE: usize = 1_000;
const ROUNDS: usize = 31;

pub fn print_growth() {
    // The sizes take turns, so that a busy spell slows them alike.
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| SIZES.map(|(_, waiting, requests)| round(waiting, requests))).collect();
    let drains: Vec<_> = (0..5).map(|_| [10_000, 100_000].map(drain)).collect();
    let [few, many] = [0, 1].map(|size| median(drains.iter().map(|it| it[size]).collect()));
    println!("growth drain 100000-waiting: {many:.3} s, {:.1}", many / few);
    for (index, operation) in OPERATIONS.into_iter().enumerate() {
        let nanos = |size: usize| {
            median(rounds.iter().map(|round| round[size][index].as_nanos() as f64).collect())
                / SAMPLE as f64
        };
        for (size, (name, ..)) in SIZES.into_iter().enumerate() {
            println!(
                "growth {operation} {name}: {:.0} ns, {:.2}",
                nanos(size),
                nanos(size) / nanos(0)
            );
        }
    }
}

/// The seconds that so many calls take to pass through the queue, on a virtual clock.
fn drain(calls: usize) -> f64 {
    let json = format!(
        r#"{{"name": "", "calls": [{{"repeat": {calls}, "replies": [{{"status": 200}}]}}]}}"#
    );
    let scenarios = Scenario::read_all(json).unwrap();
    let start = Instant::now();
    scenarios[0].play().unwrap();
    start.elapsed().as_secs_f64()
}

/// Builds a queue, and times each of [`OPERATIONS`] for a sample of calls in scattered order.
fn round(waiting: usize, requests: u32) -> [Duration; 3] {
    let policy =
        Policy::builder().rate_limit(requests, Duration::from_secs(60)).set("retry_budget", ());
    let policy = policy.set("outage", ()).set("learn", ());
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

    let mut time = |operation: &dyn Fn(&mut Call)| {
        let start = Instant::now();
        sample.iter_mut().for_each(operation);
        start.elapsed()
    };
    let poll = |call: &mut Call, now| assert!(matches!(call.poll(now), Step::Wait { .. }));
    let (back, later) = (at(10_000_000), at(11_000_000));
    let returned = time(&|call| poll(call, back));
    [time(&|call| poll(call, later)), returned, time(&|call| call.cancel(later))]
}
