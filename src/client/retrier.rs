//! One key's state behind one lock.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::base::time::Now;
use crate::client::{Call, Machine};
use crate::decide::CallOptions;
use crate::key::Key;
use crate::key::saved::{self, RestoreError};
use crate::policy::Policy;

/// What all calls on one API key share: rate limit, monthly count, pause, retry budget and breaker.
///
/// Make one for each key. Clones are the same retrier, and threads may share it. It is never given
/// the key itself.
///
/// ```
/// use redial::{CallOptions, Policy, Retrier, Step, driver};
///
/// let retrier = Retrier::new(Policy::expand(), driver::seed());
/// let now = driver::now();
/// for _ in 0..60 {
///     assert!(matches!(retrier.call(CallOptions::new(), now).poll(now), Step::Send { .. }));
/// }
/// assert!(matches!(retrier.call(CallOptions::new(), now).poll(now), Step::Wait { .. }));
/// assert_eq!(retrier.usage(now).month_count, 60);
/// ```
#[derive(Clone)]
pub struct Retrier(Arc<Shared>);

struct Shared {
    policy: Policy,
    key: Mutex<Key>,
    /// A copy of [`Key::is_at_rest`], which lets a success skip the lock.
    at_rest: AtomicBool,
}

/// A key's counters and limits at one instant.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Sends granted since the retrier was made.
    pub sends: u64,
    /// How many of those were not a call's first.
    pub retries: u64,
    /// Replies that were throttles.
    pub throttles: u64,
    /// Calls in the rate limit's queue.
    pub waiting: usize,
    /// How many sends the rate limit has room for, if the policy has one.
    pub room: Option<usize>,
    /// Sends in this UTC month.
    pub month_count: u64,
    /// The policy's `quota.per_month`.
    pub month_limit: Option<u64>,
    /// Tokens in the retry budget, if the policy has one.
    pub tokens: Option<f64>,
    /// What is left of the key's pause, if it is paused.
    pub paused_for: Option<Duration>,
    /// How long the breaker will stop calls, if it is open.
    pub breaker_open_for: Option<Duration>,
}

impl Retrier {
    /// A retrier for an idle key.
    ///
    /// The seed fixes every jittered wait. Outside tests pass a fresh one, such as
    /// [`driver::seed`](crate::driver::seed), so that two processes don't retry in step.
    pub fn new(policy: Policy, seed: u64) -> Self {
        let key = Key::new(policy.settings(), seed);
        Self::from_key(policy, key)
    }

    /// A retrier that goes on from what [`save`](Self::save) wrote, under the same policy or another.
    ///
    /// # Errors
    /// If the document is damaged, or of a newer version than this release reads.
    ///
    /// ```
    /// use redial::{Policy, Retrier, driver};
    ///
    /// let before = Retrier::new(Policy::expand(), driver::seed());
    /// let now = driver::now();
    /// before.set_month_count(9_000, now);
    ///
    /// let after = Retrier::restore(Policy::expand(), driver::seed(), before.save(now), now)?;
    /// assert_eq!(after.usage(now).month_count, 9_000);
    /// # Ok::<(), redial::RestoreError>(())
    /// ```
    pub fn restore(
        policy: Policy,
        seed: u64,
        saved: impl AsRef<[u8]>,
        now: Now,
    ) -> Result<Self, RestoreError> {
        let mut key = Key::new(policy.settings(), seed);
        saved::restore(&mut key, saved.as_ref(), now)?;
        Ok(Self::from_key(policy, key))
    }

    fn from_key(policy: Policy, key: Key) -> Self {
        let at_rest = AtomicBool::new(key.is_at_rest());
        Self(Arc::new(Shared { policy, key: Mutex::new(key), at_rest }))
    }

    /// Starts a call. Its deadline and its age in the queue run from `now`.
    #[inline]
    pub fn call(&self, options: CallOptions, now: Now) -> Call {
        Call(Machine::new(self.clone(), options, now))
    }

    /// The policy that it was made with.
    #[inline]
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// The key's counters and limits.
    pub fn usage(&self, now: Now) -> Usage {
        let key = &mut *self.lock();
        let now = now.advance(&mut key.clock);
        key.standing.month.turn(now.unix);
        let paused_for = key.standing.pause.until().saturating_sub(now.tick);
        let breaker_open_for = key.breaker.as_ref().and_then(|breaker| breaker.open_for(now.tick));
        Usage {
            sends: key.counters.sends,
            retries: key.counters.retries,
            throttles: key.counters.throttles,
            waiting: key.queue.waiting(now.tick),
            room: key.window.as_ref().map(|window| window.room(now.tick)),
            month_count: key.standing.month.count,
            month_limit: self.policy().settings().quota.map(|quota| quota.per_month),
            tokens: key.budget.as_mut().map(|budget| budget.tokens(now.tick)),
            paused_for: (paused_for > 0).then(|| Duration::from_nanos(paused_for)),
            breaker_open_for: breaker_open_for.map(Duration::from_nanos),
        }
    }

    /// Sets this month's count, from the API's own usage figures for instance.
    pub fn set_month_count(&self, count: u64, now: Now) {
        self.lock().standing.month.set(count, now.unix);
    }

    /// Ends the key's pause, after an upgrade of the plan for instance.
    pub fn lift_pause(&self) {
        self.lock().standing.pause.lift();
    }

    /// The recent sends, the month's count, the pause and the budget, as a JSON document for
    /// [`restore`](Self::restore).
    pub fn save(&self, now: Now) -> String {
        saved::save(&mut self.lock(), now)
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Key> {
        // No caller's code runs under the lock, so a panic elsewhere leaves the state whole.
        self.0.key.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.0.at_rest.load(Ordering::Relaxed)
    }

    /// Call it under the lock, after a change to the budget or the breaker.
    pub(crate) fn note_rest(&self, key: &Key) {
        self.0.at_rest.store(key.is_at_rest(), Ordering::Relaxed);
    }
}

impl fmt::Debug for Retrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrier").finish_non_exhaustive()
    }
}
