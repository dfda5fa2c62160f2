//! One key's state behind one lock.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use super::labelled::Labelled;
use crate::base::time::Now;
use crate::decide::{CallOptions, label_hash};
use crate::key::saved::{self, Document, RestoreError};
use crate::key::{Key, Usage};
use crate::policy::{Policy, Settings};

/// What all calls on one API key share: its limits, what has been learned of them, and one queue.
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
pub struct Retrier(Arc<Inner>);

struct Inner {
    policy: Policy,
    /// The hash of the label by which another retrier holds this one, or else 0.
    label: u64,
    key: Mutex<Key>,
    /// Locked before any key, where both are.
    labelled: Mutex<Labelled<Retrier>>,
}

impl Retrier {
    /// A retrier for an idle key.
    ///
    /// The seed fixes every jittered wait. Outside tests pass a fresh one, such as
    /// [`driver::seed`](crate::driver::seed), so that two processes don't retry in step.
    pub fn new(policy: Policy, seed: u64) -> Self {
        Self::with_label(policy, seed, 0)
    }

    fn with_label(policy: Policy, seed: u64, label: u64) -> Self {
        let key = Mutex::new(Key::new(policy.settings(), seed));
        Self(Arc::new(Inner { policy, label, key, labelled: Mutex::default() }))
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
        let retrier = Self::new(policy, seed);
        retrier.load(saved::parse(saved.as_ref())?, now)?;
        Ok(retrier)
    }

    fn load(&self, mut document: Document, now: Now) -> Result<(), RestoreError> {
        for (labels, document) in document.take_keys()? {
            let key = labels.into_iter().fold(self.clone(), |key, label| key.key_by_hash(label));
            key.load(document, now)?;
        }
        self.lock_at(now).restore(document, self.settings())
    }

    /// The retrier of another key under the same policy, such as one tenant's. It is made on first
    /// use, and dropped once nobody holds it, it holds nothing back, and a minute has passed without a send. Only a hash of the label is kept.
    ///
    /// ```
    /// use redial::{CallOptions, Policy, Retrier, driver};
    ///
    /// let (retrier, now) = (Retrier::new(Policy::expand(), driver::seed()), driver::now());
    /// retrier.call(CallOptions::new().key("tenant-7"), now).poll(now);
    /// assert_eq!((retrier.key("tenant-7").usage(now).sends, retrier.usage(now).sends), (1, 0));
    /// ```
    pub fn key(&self, label: impl AsRef<[u8]>) -> Self {
        self.key_by_hash(label_hash(label.as_ref()))
    }

    pub(crate) fn key_by_hash(&self, label: u64) -> Self {
        self.find_key(label, None).into_owned()
    }

    #[inline]
    pub(crate) fn key_for(&self, options: &CallOptions, now: Now) -> Cow<'_, Self> {
        options.key_hash().map_or(Cow::Borrowed(self), |label| self.find_key(label, Some(now)))
    }

    pub(super) fn find_key(&self, label: u64, now: Option<Now>) -> Cow<'_, Self> {
        if label == 0 || label == self.label() {
            return Cow::Borrowed(self);
        }
        let mut labelled = self.labelled();
        let labelled = &mut *labelled;
        let Labelled { keys, limits, made, .. } = labelled;
        let key = keys.entry(label).or_insert_with(|| {
            let seed = self.lock().draw(0, u64::MAX);
            let key = Self::with_label(self.policy().clone(), seed, label);
            *made += 1;
            key.lock().number_calls_from(made.wrapping_mul(1_000_000_000));
            if let Some(limits) = limits {
                key.lock().set_limits(limits.settings(), self.settings());
                key.labelled().limits = Some(limits.clone());
            }
            #[cfg(feature = "fleet")]
            labelled.on_new_key.iter().for_each(|visit| visit(&key));
            key
        });
        let key = key.clone();
        labelled.tidy(now, |key| key.lock().now(), Self::is_disposable);
        Cow::Owned(key)
    }

    /// The policy that it was made with.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// The key's counters and limits.
    pub fn usage(&self, now: Now) -> Usage {
        let mut labelled = self.labelled();
        labelled.tidy(Some(now), |_| now, Self::is_disposable);
        let keys = labelled.keys.len();
        drop(labelled);
        Usage { keys, ..self.lock_at(now).usage(self.settings()) }
    }

    /// Replaces the `rate_limit`, `max_in_flight` and `quota` with those of another policy, here
    /// and in every labelled key. What has been sent counts against the new limits.
    ///
    /// ```
    /// use redial::{Policy, Retrier, driver};
    ///
    /// let (retrier, now) = (Retrier::new(Policy::expand(), driver::seed()), driver::now());
    /// retrier.set_limits(&Policy::from_json(r#"{"rate_limit": {"requests": 600}}"#)?, now);
    /// assert_eq!(retrier.usage(now).room, Some(600));
    /// # Ok::<(), redial::PolicyError>(())
    /// ```
    pub fn set_limits(&self, limits: &Policy, now: Now) {
        self.labelled().has_own_limits = true;
        self.inherit_limits(limits, now);
    }

    fn inherit_limits(&self, limits: &Policy, now: Now) {
        self.labelled().limits = Some(limits.clone());
        self.lock_at(now).set_limits(limits.settings(), self.settings());
        self.keys().iter().for_each(|key| key.inherit_limits(limits, now));
    }

    /// Sets this month's count, from the API's own usage figures for instance.
    pub fn set_month_count(&self, count: u64, now: Now) {
        self.lock_at(now).set_month_count(count, self.settings());
    }

    /// Ends the key's pause and those of its scopes, and forgets the limits that the server has shown:
    /// after an upgrade of the plan, for instance.
    pub fn lift_pause(&self) {
        self.lock().lift_pause(self.settings());
    }

    /// The recent sends, the month's count, the pauses, the budget and what has been learned, as a
    /// JSON document for [`restore`](Self::restore). It includes the labelled keys.
    pub fn save(&self, now: Now) -> String {
        self.document(now).into_json()
    }

    fn document(&self, now: Now) -> Document {
        let mut document = self.lock_at(now).save(self.settings());
        for key in self.keys().iter().filter(|key| !key.is_idle(now)) {
            document.add_key(key.label(), key.document(now));
        }
        document
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        self.0.policy.settings()
    }

    pub(crate) fn label(&self) -> u64 {
        self.0.label
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_> {
        Locked { key: unpoisoned(&self.0.key), woken: Woken(None) }
    }

    /// Locks the key, and moves its clock up to `now`.
    pub(crate) fn lock_at(&self, now: Now) -> Locked<'_> {
        let mut key = self.lock();
        key.advance(self.settings(), now);
        key
    }

    fn is_idle(&self, now: Now) -> bool {
        self.labelled().keys.is_empty() && self.lock_at(now).is_idle(self.settings())
    }

    /// Whether a labelled key can be dropped, and made afresh, with nobody the wiser.
    fn is_disposable(&self, now: Now) -> bool {
        Arc::strong_count(&self.0) == 1
            && !self.labelled().has_own_limits
            && self.is_idle(now)
            && self.lock().is_unused()
    }

    fn labelled(&self) -> MutexGuard<'_, Labelled<Self>> {
        unpoisoned(&self.0.labelled)
    }

    /// A copy, so that their wakers don't run under the list's lock.
    fn keys(&self) -> Vec<Self> {
        self.labelled().keys.values().cloned().collect()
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
        let shared = Arc::downgrade(&self.0);
        move || shared.upgrade().map(Self)
    }
}

/// No caller's code runs under a lock, so a panic elsewhere leaves the state whole.
fn unpoisoned<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Retrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrier").finish_non_exhaustive()
    }
}

/// A locked key. Fields drop in order, so the calls that it has woken run after the unlocking.
pub(crate) struct Locked<'a> {
    key: MutexGuard<'a, Key>,
    woken: Woken,
}

struct Woken(Option<Vec<Waker>>);

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(wakers) = self.key.take_woken() {
            self.woken.0 = Some(wakers);
        }
    }
}

impl Drop for Woken {
    #[inline]
    fn drop(&mut self) {
        if let Some(wakers) = self.0.take() {
            wake_all(wakers);
        }
    }
}

#[cold]
fn wake_all(wakers: Vec<Waker>) {
    wakers.into_iter().for_each(Waker::wake);
}

impl Deref for Locked<'_> {
    type Target = Key;

    fn deref(&self) -> &Key {
        &self.key
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Key {
        &mut self.key
    }
}
