//! The system's clocks and entropy.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use crate::base::time::{MILLISECOND, Now, nanos};

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

thread_local! {
    /// For a millisecond after it, the wall clock is taken to keep step, which saves reading it.
    static LAST_FULL_READING: Cell<Option<Now>> = const { Cell::new(None) };
}

/// Reads the system's clocks. The monotonic one counts from the process's first reading.
pub fn now() -> Now {
    at(Instant::now())
}

/// As [`now`], but on tokio's clock where there is one, since a test may have paused it.
pub(super) fn tokio_now() -> Now {
    #[cfg(feature = "tokio")]
    return at(tokio::time::Instant::now().into_std());
    #[cfg(not(feature = "tokio"))]
    now()
}

fn at(instant: Instant) -> Now {
    let monotonic = nanos(instant.saturating_duration_since(*ORIGIN));
    if let Some(last) = LAST_FULL_READING.get()
        && let Some(elapsed @ ..MILLISECOND) = monotonic.checked_sub(last.monotonic_nanos())
    {
        return Now::from_nanos(monotonic, last.unix_nanos().saturating_add_unsigned(elapsed));
    }
    let now = Now::new(Duration::from_nanos(monotonic), SystemTime::now());
    LAST_FULL_READING.set(Some(now));
    now
}

/// A seed that differs from call to call and from process to process.
pub fn seed() -> u64 {
    // A forked child inherits the hasher's keys.
    RandomState::new().hash_one(std::process::id())
}
