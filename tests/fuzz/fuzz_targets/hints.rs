//! Each line of the input is the value of a header that some built-in policy reads.
#![no_main]

use std::time::Duration;

use redial::{Decision, Policy, Reply};
use redial_fuzz::{EXPAND, POLICIES, decided};

const NAMES: [&str; 12] = [
    "retry-after",
    "date",
    "retry-after",
    "retry-after-ms",
    "x-ratelimit-reset-requests",
    "x-ratelimit-remaining-requests",
    "x-ratelimit-reset",
    "x-ratelimit-remaining",
    "ratelimit",
    "ratelimit-policy",
    "anthropic-ratelimit-tokens-remaining",
    "anthropic-ratelimit-tokens-reset",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let headers: Vec<_> = NAMES.into_iter().zip(input.split(|&byte| byte == b'\n')).collect();
    for policy in POLICIES.iter() {
        wait(policy, &headers);
        // With no `Retry-After`, the vendors' own headers count.
        wait(policy, headers.get(4..).unwrap_or_default());
    }
    // The longest hint wins, so more headers never shorten one that is too long to wait for.
    let alone = wait(&EXPAND, &headers[..headers.len().min(2)]);
    if alone > Duration::from_secs(120) {
        assert!(wait(&EXPAND, &headers) >= alone);
    }
});

fn wait(policy: &Policy, headers: &[(&str, &[u8])]) -> Duration {
    match decided(policy, Reply::response(429, &headers, b"")) {
        Decision::Retry(retry) => retry.delay(),
        Decision::Stop(stop) => stop.retry_in().expect("a wait that is too long is reported"),
        Decision::Done => panic!("a 429 is not done"),
    }
}
