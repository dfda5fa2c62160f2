//! A token bucket that refills in a minute.

use std::time::Duration;

pub(super) struct Bucket {
    pub size: u64,
    minute: Duration,
    full_at: Duration,
    /// As of the last `refill`.
    pub until_full: Duration,
}

impl Bucket {
    pub fn new(size: u64, minute: Duration) -> Self {
        Self { size, minute, full_at: Duration::ZERO, until_full: Duration::ZERO }
    }

    pub fn refill(&mut self, now: Duration) {
        self.full_at = self.full_at.max(now);
        self.until_full = self.full_at - now;
    }

    pub fn take(&mut self, amount: u64) {
        self.full_at += self.time_for(amount);
        self.until_full += self.time_for(amount);
    }

    /// How long until it holds `amount`.
    pub fn wait_for(&self, amount: u64) -> Duration {
        (self.until_full + self.time_for(amount)).saturating_sub(self.minute)
    }

    pub fn remaining(&self) -> u64 {
        let spent =
            (self.until_full.as_nanos() * u128::from(self.size)).div_ceil(self.minute.as_nanos());
        self.size.saturating_sub(spent as u64)
    }

    /// The least time in which `total` can be taken from it, starting full.
    pub fn least_time(&self, total: u64) -> Duration {
        self.time_for(total).saturating_sub(self.minute)
    }

    fn time_for(&self, amount: u64) -> Duration {
        let nanos = self.minute.as_nanos() * u128::from(amount) / u128::from(self.size);
        Duration::from_nanos(nanos as u64)
    }
}
