//! Shares a key's limits among processes, through a log in Valkey or Redis.
//!
//! A member posts its key's news and wants to the log, and reads all that has been posted since it last
//! looked, in one round trip. Each replays the log into a `ledger` made of the core's own limits, and
//! so all agree on who was granted what. Nothing is locked or raced for, and the store runs no rule.
//!
//! A key's calls meet the fleet in its `member`, which also makes the posts. The `worker` carries them
//! to the `store`, and the member's `replica` of the ledger takes in the answers.

mod error;
mod grant;
mod health;
mod ledger;
mod lessons;
mod limits;
mod member;
mod outbox;
mod post;
mod replica;
mod store;
#[cfg(test)]
mod tests;
mod turns;
mod version1;
mod worker;

use std::sync::Arc;

pub use error::FleetError;
use error::MAX_NAME;

use health::Changes;
use member::Member;
use replica::{Replica, log_key};
use worker::Worker;

use super::clock::now;
use crate::key::outside::Event;
use crate::{FleetHealth, Retrier};

#[derive(Clone)]
struct Fleet {
    name: Arc<str>,
    worker: Arc<Worker>,
    changes: Arc<Changes>,
}

impl Fleet {
    /// A key is known by the hashes of the labels that lead to it.
    fn add_key(&self, key: &Retrier, labels: Vec<u64>) {
        let replica = Replica::new(&self.name, &labels);
        self.worker.attach(key, Member::new(replica, self.worker.timeout, self.changes.clone()));
        let fleet = self.clone();
        key.for_each_key(move |key| fleet.add_key(key, [&labels[..], &[key.label()]].concat()));
    }
}

/// What a driver and its clones hold of their fleet.
pub(super) struct Membership(Fleet);

/// A program that ends on a refusal must still pause the others.
impl Drop for Membership {
    fn drop(&mut self) {
        self.0.worker.flush();
    }
}

impl Membership {
    pub(super) fn join(key: &Retrier, url: &str, name: &str) -> Result<Self, FleetError> {
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(FleetError::Name);
        }
        let worker = Worker::for_store(url, &log_key(name, &[]))?;
        let fleet = Fleet { name: name.into(), worker, changes: Arc::default() };
        fleet.add_key(key, Vec::new());
        Ok(Self(fleet))
    }

    pub(super) fn take_changes(&self) -> impl IntoIterator<Item = FleetHealth> {
        self.0.changes.take()
    }

    /// Waits until the store has heard the key's news and said where the fleet stands.
    pub(super) fn catch_up(&self, key: &Retrier) {
        key.lock_at(now()).tell_outside(Event::Refresh);
        self.0.worker.flush();
    }
}
