//! The thread that carries all keys' reports to one store, many in each round trip.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use redis::{Pipeline, Value};

use super::link::Seat;
use super::replica::{Outcome, Posted, Replica};
use super::store::{Fault, REST, Store, read};
use super::turns::LAPSE;
use crate::base::time::{Nanos, SECOND, Tick, nanos};
use crate::driver::now;
use crate::key::report::Report;
use crate::limits::allowance::GRANT_LIFE;
use crate::{FleetHealth, Retrier};

/// The most keys in one round trip.
const BATCH: usize = 512;
/// A store that has lost the log takes four round trips: to find that out, read, start it and read.
const MOST_TRIPS: u32 = 8;

/// Taking one key's report to the store, and its answer back.
pub(super) struct Errand {
    seat: Arc<Seat>,
    key: Retrier,
    /// Threads that block until this is dropped.
    waiters: Vec<Sender<()>>,
    posted: Option<Posted>,
    trips: u32,
}

pub(super) struct Worker {
    store: Store,
    /// In the order of their coming, so that one key's news is ahead of another's later question.
    errands: Vec<Errand>,
    /// When each key is to report again, by its seat's id, and the same in order of time.
    due: BTreeMap<u64, Tick>,
    timers: BTreeMap<(Tick, u64), Weak<Seat>>,
}

impl Worker {
    pub(super) fn new(store: Store) -> Self {
        Self { store, errands: Vec::new(), due: BTreeMap::new(), timers: BTreeMap::new() }
    }

    pub(super) fn serve(mut self, inbox: &Receiver<Errand>) {
        loop {
            if self.errands.is_empty() {
                let next = self.timers.first_key_value().map(|(&(at, _), _)| at);
                let idle = next.map(|at| Duration::from_nanos(at.saturating_sub(now().tick)));
                match inbox.recv_timeout(idle.unwrap_or(Duration::MAX)) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    errand => self.errands.extend(errand),
                }
            }
            let present = now().tick;
            while self.errands.len() < BATCH / 2
                && let Some(timer) = self.timers.first_entry().filter(|it| it.key().0 <= present)
            {
                self.due.remove(&timer.key().1);
                self.errands.extend(timer.remove().upgrade().and_then(|it| Errand::new(it, None)));
            }
            self.errands.extend(inbox.try_iter().take(BATCH.saturating_sub(self.errands.len())));
            self.round_trip();
        }
    }

    /// The first errand of each key, with any others that can go along.
    fn take_batch(&mut self) -> Vec<Errand> {
        let (mut batch, mut places) = (Vec::<Errand>::new(), BTreeMap::<u64, usize>::new());
        for mut errand in std::mem::take(&mut self.errands) {
            match places.get(&errand.seat.id) {
                Some(&at) if batch[at].posted.is_none() => {
                    batch[at].waiters.append(&mut errand.waiters)
                }
                None => {
                    places.insert(errand.seat.id, batch.len());
                    batch.push(errand);
                }
                Some(_) => self.errands.push(errand),
            }
        }
        batch
    }

    fn round_trip(&mut self) {
        let mut commands = redis::pipe();
        let asked: Vec<_> = (self.take_batch().into_iter())
            .filter_map(|mut errand| {
                let before = commands.len();
                errand.ask(&mut commands);
                (commands.len() > before).then(|| (errand, commands.len() - before))
            })
            .collect();
        if asked.is_empty() {
            return;
        }
        let replies = self.store.query(commands.cmd("TIME")).and_then(|mut replies| {
            let (seconds, micros): (u32, u32) = read(replies.pop())?;
            Ok((replies.into_iter(), u64::from(seconds) * SECOND + u64::from(micros) * 1000))
        });
        let (mut replies, store_time) = match replies {
            Ok(replies) => replies,
            Err(fault) => return asked.into_iter().for_each(|(it, _)| self.fail(it, &fault, true)),
        };
        let mut unfinished = Vec::new();
        for (mut errand, count) in asked {
            match errand.take(replies.by_ref().take(count).collect(), store_time) {
                Ok(Progress::Done { next }) => self.set_timer(&errand.seat, next),
                Ok(Progress::Unfinished) => unfinished.push(errand),
                Err(fault) => self.fail(errand, &fault, false),
            }
        }
        self.errands.splice(..0, unfinished);
    }

    fn fail(&mut self, errand: Errand, fault: &Fault, is_of_all: bool) {
        let Errand { seat, key: retrier, posted, .. } = &errand;
        let (cause, policy) = (Arc::<str>::from(fault.to_string()), retrier.settings());
        errand.replica().forget_place();
        let down = FleetHealth::Down { cause: cause.clone() };
        seat.name.changes.note_fault(down, (!is_of_all).then_some(seat.id));

        let mut key = retrier.lock_at(now());
        let report =
            posted.as_ref().map(|it| it.report.clone()).or_else(|| key.report(true, policy));
        key.miss(report.unwrap_or_default(), Some(cause), policy);
        drop(key);
        self.set_timer(seat, Some(nanos(REST)));
    }

    fn set_timer(&mut self, seat: &Arc<Seat>, after: Option<Nanos>) {
        if let Some(old) = self.due.remove(&seat.id) {
            self.timers.remove(&(old, seat.id));
        }
        if let Some(at) = after.map(|after| now().tick.saturating_add(after)) {
            self.due.insert(seat.id, at);
            self.timers.insert((at, seat.id), Arc::downgrade(seat));
        }
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.seat.name.errands.fetch_sub(1, Ordering::SeqCst);
    }
}

enum Progress {
    /// The key is to report again after `next`, if its bell does not ring before.
    Done {
        next: Option<Nanos>,
    },
    Unfinished,
}

impl Errand {
    /// `None` if the key has been dropped.
    pub(super) fn new(seat: Arc<Seat>, waiter: Option<Sender<()>>) -> Option<Self> {
        let (key, waiters) = (seat.key.upgrade()?, Vec::from_iter(waiter));
        seat.name.errands.fetch_add(1, Ordering::SeqCst);
        Some(Self { seat, key, waiters, posted: None, trips: 0 })
    }

    fn replica(&self) -> MutexGuard<'_, Replica> {
        self.seat.replica.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds no command if there is nothing to say.
    fn ask(&mut self, commands: &mut Pipeline) {
        let mut replica = self.replica();
        if replica.is_unread() {
            return replica.ask_to_read(commands);
        }
        let look = self.trips > 0 || !self.waiters.is_empty() || replica.has_business();
        let mut key = self.key.lock_at(now());
        let (report, asked) = (key.report(look, self.key.settings()), key.now().tick);
        drop(key);
        let posted = report.map(|report| replica.ask_to_post(commands, report, asked));
        drop(replica);
        self.posted = posted;
    }

    fn take(&mut self, replies: Vec<Value>, store_time: Tick) -> Result<Progress, Fault> {
        let (seat, policy) = (self.seat.clone(), self.key.settings());
        // The key's clock is ahead of the system's where a test has paused tokio's.
        let came = self.key.lock_at(now()).now();
        let mut replica = seat.replica.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = match &mut self.posted {
            Some(posted) if !replica.is_unread() => {
                replica.take_posting(replies, posted, store_time, came.tick)
            }
            posted => replica.take_reading(replies, posted.as_ref(), store_time, came.tick),
        };
        self.trips += 1;
        match outcome? {
            Outcome::Answered(answer) => {
                // The others may by now have written off what this process holds.
                if came.tick.saturating_sub(answer.view.asked) > LAPSE - GRANT_LIFE {
                    self.posted.iter_mut().for_each(|posted| posted.report = Report::default());
                    return Err(Fault::TooSlow);
                }
                seat.name.changes.note_answer(&answer.health, seat.id);
                let next = self.key.lock_at(came).hear(answer, policy);
                let next = next.map(|at| at.saturating_sub(came.tick));
                return Ok(Progress::Done { next: replica.has_business().then_some(0).or(next) });
            }
            _ if self.trips >= MOST_TRIPS => return Err(Fault::Forgetful),
            Outcome::Missed { counted } => {
                if let Some(posted) = self.posted.take() {
                    let report = if counted { Report::default() } else { posted.report };
                    self.key.lock_at(came).miss(report, None, policy);
                }
            }
            Outcome::Unfinished => {}
        }
        Ok(Progress::Unfinished)
    }
}
