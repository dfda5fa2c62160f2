//! Any bytes as a policy. One that loads must load again from its own JSON, and run calls.
#![no_main]

use redial::{CallOptions, Failure, Policy, Reply, Retrier, Step};
use redial_fuzz::{assert_printable, march_2026};

libfuzzer_sys::fuzz_target!(|document: &[u8]| {
    let policy = match Policy::from_json(document) {
        Ok(policy) => policy,
        Err(error) => return assert_printable(&error),
    };
    policy.warnings().iter().for_each(assert_printable);
    let again = Policy::from_json(policy.to_json()).unwrap();
    assert_eq!(again.longest_call(), policy.longest_call());

    let retrier = Retrier::new(policy, 1);
    let mut now = march_2026();
    for reply in [
        Reply::response(429, &[("retry-after", "7")], document),
        Reply::response(503, &(), br#"{"_tag":"Busy","error":{"code":"busy"}}"#),
        Failure::NotSent.into(),
        Reply::status(200),
    ] {
        let mut call = retrier.call(CallOptions::new().idempotent(true).max_attempts(5), now);
        for _ in 0..50 {
            match call.poll(now) {
                Step::Send { attempt, .. } => {
                    assert!(attempt <= 5);
                    call.handle_reply(attempt, reply, now).unwrap();
                }
                Step::Wait { delay, .. } => {
                    assert!(!delay.is_zero(), "a driver would spin");
                    now = now + delay;
                }
                _ => break,
            }
        }
    }
});
