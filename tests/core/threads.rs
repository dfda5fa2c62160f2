//! Real threads on one retrier, racing at each instant of a virtual clock.

use std::thread;

use redial::{CallOptions, Reply, Step};

use crate::{at, retrier};

#[test]
fn racing_threads_get_exactly_the_limit_in_each_span() {
    let retrier = retrier(r#"{"rate_limit": {"requests": 500, "per_ms": 100, "margin": 0}}"#);
    for span in 0..20 {
        let race = || {
            let now = at(span * 100);
            let is_sent = |_: &u32| {
                let mut call = retrier.call(CallOptions::new(), now);
                matches!(call.poll(now), Step::Send { .. })
                    && call.handle_reply(1, Reply::status(200), now).is_ok()
            };
            (0..400).filter(is_sent).count()
        };
        let sent: usize = thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|_| scope.spawn(race)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        assert_eq!(sent, 500);
    }
    let usage = retrier.usage(at(2_000));
    assert_eq!((usage.sends, usage.month_count, usage.waiting), (10_000, 10_000, 0));
}
