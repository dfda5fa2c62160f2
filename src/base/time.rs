//! The caller's clock readings.

use std::ops::Add;
use std::time::{Duration, SystemTime};

/// A length of time. Arithmetic on it saturates, at about 584 years.
pub(crate) type Nanos = u64;
/// An instant on the monotonic clock, in nanoseconds.
pub(crate) type Tick = u64;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000_000_000;
/// An instant that no clock reaches.
pub(crate) const NEVER: Tick = Tick::MAX;

/// The caller's zero. It lies above ours, so that restored state can be older than the process.
const ORIGIN: Tick = 1 << 61;
const LAST_TICK: Tick = ORIGIN + (1 << 63);

/// One reading of the caller's two clocks.
///
/// The monotonic clock measures every wait and deadline. Its origin is yours to choose, and must be
/// the same for all calls on one [`Retrier`](crate::Retrier). If it runs backwards, or past 292
/// years, time stands still. The wall clock serves only dates and the calendar month.
///
/// [`driver::now`](crate::driver::now) reads the system's clocks. A test makes up its own:
///
/// ```
/// use redial::Now;
/// use std::time::{Duration, SystemTime};
///
/// let start = Now::new(Duration::ZERO, SystemTime::UNIX_EPOCH);
/// let later = start + Duration::from_secs(5);
/// assert_eq!(later, Now::from_nanos(5_000_000_000, 5_000_000_000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub(crate) tick: Tick,
    pub(crate) unix: i64,
}

impl Now {
    /// A reading from the time since the monotonic clock's origin, and the wall clock.
    pub fn new(monotonic: Duration, wall: SystemTime) -> Self {
        let unix = match wall.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => 0_i64.saturating_add_unsigned(nanos(after)),
            Err(before) => 0_i64.saturating_sub_unsigned(nanos(before.duration())),
        };
        Self::from_nanos(nanos(monotonic), unix)
    }

    /// A reading in nanoseconds: since the monotonic clock's origin, and since the Unix epoch.
    #[inline]
    pub fn from_nanos(monotonic: u64, unix: i64) -> Self {
        let tick = monotonic.saturating_add(ORIGIN).min(LAST_TICK);
        Self { tick, unix }
    }

    /// Nanoseconds since the monotonic clock's origin.
    pub fn monotonic_nanos(self) -> u64 {
        self.tick - ORIGIN
    }

    /// Nanoseconds since the Unix epoch.
    pub fn unix_nanos(self) -> i64 {
        self.unix
    }

    /// Moves `clock` up to this reading, or this reading up to `clock`.
    #[inline]
    pub(crate) fn advance(self, clock: &mut Tick) -> Self {
        *clock = self.tick.max(*clock);
        Self { tick: *clock, unix: self.unix }
    }
}

/// Moves both clocks forward.
impl Add<Duration> for Now {
    type Output = Self;

    #[inline]
    fn add(self, elapsed: Duration) -> Self {
        let elapsed = nanos(elapsed);
        Self {
            tick: self.tick.saturating_add(elapsed).min(LAST_TICK),
            unix: self.unix.saturating_add_unsigned(elapsed),
        }
    }
}

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_secs().saturating_mul(SECOND).saturating_add(duration.subsec_nanos().into())
}

pub(crate) fn seconds(length: Nanos) -> f64 {
    length as f64 / SECOND as f64
}

pub(crate) fn scale(length: Nanos, factor: f64) -> Nanos {
    (length as f64 * factor) as Nanos
}
