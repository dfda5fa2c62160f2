//! Putting a retrier, and every labelled key that it has or will have, into a fleet.

use std::sync::{Arc, Weak};
use std::task::Waker;

use super::Retrier;
use super::retrier::Shared;
use crate::base::time::Now;

/// Whatever carries keys' reports to a store.
pub(crate) trait Fleet: Send + Sync {
    /// The bell of a key, which is known by the hashes of the labels that lead to it.
    fn bell(self: Arc<Self>, key: WeakRetrier, labels: &[u64]) -> Waker;

    fn now(&self) -> Now;
}

#[derive(Clone)]
pub(super) struct Membership {
    fleet: Arc<dyn Fleet>,
    labels: Vec<u64>,
}

/// A key holds its bell, so the bell must not hold the key.
#[derive(Clone)]
pub(crate) struct WeakRetrier(Weak<Shared>);

impl WeakRetrier {
    pub(crate) fn upgrade(&self) -> Option<Retrier> {
        self.0.upgrade().map(Retrier)
    }
}

impl Retrier {
    pub(crate) fn join(&self, fleet: Arc<dyn Fleet>) {
        Membership { fleet, labels: Vec::new() }.admit(self);
    }
}

impl Membership {
    pub(super) fn admit_labelled(&self, key: &Retrier) {
        let labels = [&self.labels[..], &[key.label()]].concat();
        Self { fleet: self.fleet.clone(), labels }.admit(key);
    }

    fn admit(&self, key: &Retrier) {
        let bell = self.fleet.clone().bell(WeakRetrier(Arc::downgrade(&key.0)), &self.labels);
        key.lock_at(self.fleet.now()).join_fleet(bell);
        key.labelled().fleet = Some(Box::new(self.clone()));
        key.keys().iter().for_each(|labelled| self.admit_labelled(labelled));
    }
}
