//! The system's clocks and entropy.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use crate::Now;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Reads the system's clocks. The monotonic one counts from the process's first reading.
#[inline]
pub fn now() -> Now {
    at(Instant::now())
}

#[inline]
pub(super) fn at(instant: Instant) -> Now {
    Now::new(instant.saturating_duration_since(*ORIGIN), SystemTime::now())
}

/// A seed that differs from call to call and from process to process.
pub fn seed() -> u64 {
    // A forked child inherits the hasher's keys.
    RandomState::new().hash_one(std::process::id())
}
