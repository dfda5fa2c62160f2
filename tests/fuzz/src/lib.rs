//! What the fuzz targets share.

use std::sync::LazyLock;

use redial::{Decision, Now, Policy, Reply, Situation, decide};

pub static EXPAND: LazyLock<Policy> = LazyLock::new(Policy::expand);
pub static POLICIES: LazyLock<Vec<Policy>> =
    LazyLock::new(|| Policy::builtin_names().map(|name| Policy::builtin(name).unwrap()).collect());

pub fn march_2026() -> Now {
    Now::from_nanos(0, 1_773_576_000_000_000_000)
}

/// Decides on a first attempt, and checks that the reason is safe to print.
pub fn decided(policy: &Policy, reply: Reply<'_>) -> Decision {
    let decision = decide(policy, reply, &Situation::new(1, march_2026(), 1)).unwrap();
    match &decision {
        Decision::Done => {}
        Decision::Retry(retry) => assert_printable(retry),
        Decision::Stop(stop) => assert_printable(stop),
    }
    decision
}

pub fn assert_printable(message: &impl ToString) {
    let message = message.to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
}
