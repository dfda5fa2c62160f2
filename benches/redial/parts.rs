//! Each part alone.

use std::hint::black_box;

use criterion::Criterion;
use redial::{CallOptions, Failure, MAX_BODY, Policy, Reply, Retrier, Situation, decide, driver};

use crate::{BODY, HEADERS};

pub fn run(criterion: &mut Criterion) {
    let (policy, now) = (Policy::expand(), driver::now());
    let situation = Situation::new(1, now, 1);
    let mut huge = br#"{"_tag":"ServiceUnavailable","message":""#.to_vec();
    huge.resize(100_000_000, b'x');

    let mut group = criterion.benchmark_group("decide");
    for (name, reply) in [
        ("200", Reply::status(200)),
        ("failure", Failure::NotSent.into()),
        ("hint-seconds", Reply::response(529, &HEADERS, b"")),
        (
            "hint-date",
            Reply::response(
                529,
                &[("retry-after", "Sun, 15 Mar 2026 12:00:20 GMT"), HEADERS[0]],
                b"",
            ),
        ),
        ("hint-duration", Reply::response(529, &[("retry-after", "1m0s")], b"")),
        ("body-78-bytes", Reply::response(529, &(), BODY)),
        ("body-64-KiB", Reply::response(503, &(), &huge[..MAX_BODY])),
        ("body-100-MB", Reply::response(503, &(), &huge)),
    ] {
        group.bench_function(name, |bench| {
            bench.iter(|| decide(&policy, black_box(reply), &situation))
        });
    }
    group.finish();

    let retrier = Retrier::new(policy, 1);
    (0..60).for_each(|_| drop(retrier.call(CallOptions::new(), now).poll(now)));
    let saved = retrier.save(now);
    let mut group = criterion.benchmark_group("other");
    group.bench_function("clock", |bench| bench.iter(driver::now));
    group.bench_function("load-policy", |bench| bench.iter(Policy::expand));
    group.bench_function("save", |bench| bench.iter(|| retrier.save(now)));
    group.bench_function("restore", |bench| {
        bench.iter(|| Retrier::restore(retrier.policy().clone(), 1, &saved, now))
    });
}
