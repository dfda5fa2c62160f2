//! Ties each of a driver's keys to its member and to the worker. A key is locked before its member.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{Pipeline, Value};

use super::error::{Fault, FleetError};
use super::exchange::Exchange;
use super::format;
use super::health::Changes;
use super::member::Member;
use super::replica::Replica;
use super::worker::{Progress, Task, Worker};
use crate::base::stop::Cause;
use crate::base::time::{Now, Tick, nanos};
use crate::decide::Demand;
use crate::driver::clock::{now, seed};
use crate::key::Turn;
use crate::key::fleet::Backlog;
use crate::key::outside::{Event, Outside};
use crate::limits::Load;
use crate::policy::Settings;
use crate::{FleetHealth, Retrier, Usage};

/// What a driver holds of its fleet.
pub(in crate::driver) struct Fleet(Arc<Shared>);

struct Shared {
    name: String,
    worker: Arc<Worker>,
    changes: Arc<Changes>,
}

impl Fleet {
    pub(super) fn join(retrier: &Retrier, url: &str, name: &str) -> Result<Self, FleetError> {
        let worker = Worker::for_store(url, &format::key(name, &[]))?;
        let shared = Arc::new(Shared { name: name.into(), worker, changes: Arc::default() });
        join_key(&shared, retrier, Vec::new());
        Ok(Self(shared))
    }

    pub(super) fn take_changes(&self) -> VecDeque<FleetHealth> {
        self.0.changes.take()
    }

    pub(super) fn flush(&self) {
        self.0.worker.flush();
    }
}

/// A program that ends on a refusal must still pause the others.
impl Drop for Fleet {
    fn drop(&mut self) {
        self.flush();
    }
}

/// A key is known by the hashes of the labels that lead to it.
fn join_key(shared: &Arc<Shared>, retrier: &Retrier, labels: Vec<u64>) {
    let (replica, timeout) = (Replica::new(&shared.name, &labels), nanos(shared.worker.timeout));
    let member = Member::new(seed(), replica, timeout, shared.changes.clone());
    let link = Arc::new(Link {
        retrier: Box::new(retrier.downgrade()),
        exchange: Mutex::new(Exchange::new(member, timeout)),
        worker: shared.worker.clone(),
        is_queued: AtomicBool::new(false),
    });
    retrier.lock_at(now()).join(Box::new(link));
    let shared = shared.clone();
    retrier.for_each_key(move |key| join_key(&shared, key, [&labels[..], &[key.label()]].concat()));
}

struct Link {
    /// The key holds its link, so the link must not hold the key.
    retrier: Box<dyn Fn() -> Option<Retrier> + Send + Sync>,
    exchange: Mutex<Exchange>,
    worker: Arc<Worker>,
    /// It is in the worker's inbox.
    is_queued: AtomicBool,
}

impl Link {
    fn lock(&self) -> MutexGuard<'_, Exchange> {
        self.exchange.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post_if_wanted(self: &Arc<Self>, member: &mut Member) {
        if member.wants_to_post()
            && !self.is_queued.swap(true, Ordering::SeqCst)
            && let Err(fault) = self.worker.run(self.clone())
        {
            member.fail(&fault);
        }
    }
}

impl Outside for Arc<Link> {
    fn check(
        &self,
        demand: &Demand,
        started: Tick,
        load: Load,
        turn: &mut Turn,
        policy: &Settings,
        now: Now,
    ) -> Result<(), Cause> {
        let member = &mut self.lock().member;
        member.check(demand, started, load, turn, policy, now)?;
        self.post_if_wanted(member);
        Ok(())
    }

    fn record(&self, event: Event<'_>, now: Now) {
        let member = &mut self.lock().member;
        member.record(event, now);
        self.post_if_wanted(member);
    }

    fn show(&self, usage: &mut Usage, now: Now) {
        self.lock().member.show(usage, now);
    }
}

impl Task for Link {
    fn request(&self, commands: &mut Pipeline) {
        let Some(retrier) = (self.retrier)() else {
            return self.lock().request(commands, None, Backlog::default(), now());
        };
        let mut key = retrier.lock_at(now());
        let (backlog, now) = (key.backlog(retrier.settings()), key.now());
        self.is_queued.store(false, Ordering::SeqCst);
        self.lock().request(commands, Some((&mut key, retrier.settings())), backlog, now);
    }

    fn take_replies(&self, replies: Vec<Value>, store_time: Tick) -> Result<Progress, Fault> {
        let retrier = (self.retrier)();
        // The key's clock is ahead of the system's where a test has paused tokio's.
        let mut key = retrier.as_ref().map(|retrier| (retrier.lock_at(now()), retrier.settings()));
        let came = key.as_ref().map_or_else(now, |(key, _)| key.now()).tick;
        let mut exchange = self.lock();
        if !exchange.take_replies(replies, store_time, came)? {
            return Ok(Progress::NeedsAnotherTrip);
        }
        let Some((key, policy)) = &mut key else {
            let holds_grant = exchange.next_post(Load::default(), came) == Some(came);
            return Ok(if holds_grant {
                Progress::NeedsAnotherTrip
            } else {
                Progress::Done { again_in: None }
            });
        };
        let Member { lessons, replica, .. } = &mut exchange.member;
        lessons.adopt(&replica.ledger, key, policy);
        let pauses_have_ended = exchange.take_lifts();
        drop(exchange);
        let offered = key.resume(pauses_have_ended, policy);
        let next = self.lock().next_post(offered, came);
        Ok(Progress::Done {
            again_in: next.map(|at| Duration::from_nanos(at.saturating_sub(came))),
        })
    }

    fn fail(&self, fault: &Fault) {
        let mut exchange = self.lock();
        exchange.member.replica.forget_place();
        exchange.member.fail(fault);
        drop(exchange);
        if let Some(retrier) = (self.retrier)() {
            retrier.lock_at(now()).resume(true, retrier.settings());
        }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}
