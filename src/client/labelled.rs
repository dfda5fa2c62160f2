//! The keys that one retrier holds by label, and the dropping of idle ones.

use super::Retrier;
use crate::base::table::Table;
use crate::base::time::{Nanos, Now, SECOND, Tick};
use crate::policy::Policy;

const SWEEP_EVERY: Nanos = 60 * SECOND;

#[cfg(feature = "fleet")]
type OnNewKey = Box<dyn Fn(&Retrier) + Send>;

#[derive(Default)]
pub(super) struct Labelled {
    /// By the hash of the label, which may be a credential.
    pub keys: Table<Retrier>,
    /// The limits that have replaced the policy's, if any have.
    pub limits: Option<Policy>,
    /// They were set on this very retrier, so a new one would not have them.
    pub has_own_limits: bool,
    /// Puts each new key in the fleet that this one is in.
    #[cfg(feature = "fleet")]
    pub on_new_key: Option<OnNewKey>,
    /// How many keys have been made.
    pub made: u64,
    /// How many keys the last sweep left, and when that was.
    kept: usize,
    swept: Tick,
}

impl Labelled {
    /// Drops the idle keys, if their number has doubled or time has passed.
    pub(super) fn tidy(&mut self, now: Option<Now>) {
        let is_due = now.is_some_and(|now| now.tick.saturating_sub(self.swept) >= SWEEP_EVERY);
        if !is_due && self.keys.len() <= 2 * self.kept + 64 {
            return;
        }
        let clocks = || self.keys.values().map(|key| key.lock().now());
        let Some(now) = now.or_else(|| clocks().max_by_key(|now| now.tick)) else { return };
        self.keys.retain(|_, key| !key.is_disposable(now));
        self.keys.shrink_to_fit();
        (self.kept, self.swept) = (self.keys.len(), now.tick);
    }
}

#[cfg(feature = "fleet")]
impl Retrier {
    /// Visits every labelled key that it has, and each that it makes from now on.
    pub(crate) fn for_each_key(&self, visit: impl Fn(&Self) + Clone + Send + 'static) {
        self.labelled().on_new_key = Some(Box::new(visit.clone()));
        self.keys().iter().for_each(visit);
    }

    /// Returns a function that finds this retrier again, without keeping it alive.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let shared = std::sync::Arc::downgrade(&self.0);
        move || shared.upgrade().map(Self)
    }
}
