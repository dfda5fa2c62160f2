//! The keys that one retrier holds by label, and the dropping of idle ones.

use crate::base::table::Table;
use crate::base::time::{Nanos, Now, SECOND, Tick};
use crate::policy::Policy;

const SWEEP_EVERY: Nanos = 60 * SECOND;

#[cfg(feature = "fleet")]
type Visitor<K> = Box<dyn Fn(&K) + Send>;

pub(super) struct Labelled<K> {
    /// By the hash of the label, which may be a credential.
    pub keys: Table<K>,
    /// The limits that have replaced the policy's, if any have.
    pub limits: Option<Policy>,
    /// They were set on this very retrier, so a new one would not have them.
    pub has_own_limits: bool,
    /// Puts each new key in the fleet that this one is in.
    #[cfg(feature = "fleet")]
    pub on_new_key: Option<Visitor<K>>,
    /// How many keys have been made.
    pub made: u64,
    /// How many keys the last sweep left, and when that was.
    kept: usize,
    swept: Tick,
}

impl<K> Default for Labelled<K> {
    fn default() -> Self {
        Self {
            keys: Table::default(),
            limits: None,
            has_own_limits: false,
            #[cfg(feature = "fleet")]
            on_new_key: None,
            made: 0,
            kept: 0,
            swept: 0,
        }
    }
}

impl<K> Labelled<K> {
    /// Drops the idle keys, if time has passed or their number has doubled. Where the time is not
    /// known, it is the latest that any key's `clock` shows.
    pub(super) fn tidy(
        &mut self,
        now: Option<Now>,
        clock: impl Fn(&K) -> Now,
        is_idle: impl Fn(&K, Now) -> bool,
    ) {
        let is_due = now.is_some_and(|now| now.tick.saturating_sub(self.swept) >= SWEEP_EVERY);
        if !is_due && self.keys.len() <= 2 * self.kept + 64 {
            return;
        }
        let latest = || self.keys.values().map(clock).max_by_key(|now| now.tick);
        let Some(now) = now.or_else(latest) else { return };
        self.keys.retain(|_, key| !is_idle(key, now));
        self.keys.shrink_to_fit();
        (self.kept, self.swept) = (self.keys.len(), now.tick);
    }
}
