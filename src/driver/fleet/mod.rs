//! An outer gate that shares a key's rate limit, pause and monthly count among processes.
//!
//! The local retrier decides first. A call that it would send then asks the store, through one
//! thread that owns the connection, so that no call waits on a socket for longer than [`PATIENCE`].

mod arrears;
mod batch;
mod entry;
mod passage;
mod store;
mod worker;

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use super::{Driver, Event, now};
use crate::base::time::Nanos;
use crate::decide::Ruling;
use crate::limits::{Obstacle, Receipt};
pub(super) use passage::Passage;
use store::Store;
use worker::{Request, Worker};

/// The longest that a call waits for the store, each time it consults it.
const PATIENCE: Duration = Duration::from_millis(500);
const MAX_NAME: usize = 256;

/// Why [`Driver::fleet`] refused. It never repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// The URL is not one that the `redis` crate can open.
    #[error(
        "the fleet's URL is not of the form redis://[user:password@]host[:port][/db] \
         (rediss:// needs a TLS feature of the redis crate)"
    )]
    Url,
    /// The name is empty or too long.
    #[error("the fleet's name must have 1 to {MAX_NAME} bytes")]
    Name,
    /// The system would not start the gate's thread.
    #[error("the fleet gate's thread could not start")]
    Thread(#[source] std::io::Error),
}

/// Something to put to the store.
#[derive(Clone, Copy, Debug)]
pub(super) enum Job {
    /// May a call be sent, which has so many of this process's calls ahead of it?
    Ask {
        ahead: usize,
    },
    Settle(Receipt, Ruling),
    SetMonthCount(u64),
    LiftPause,
    /// Where does the key stand?
    Look,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Answer {
    Granted(Receipt),
    Refused(Obstacle),
    Noted,
    Seen {
        month_count: u64,
        paused_for: Nanos,
    },
    /// The store gave no answer, so the local limits alone decide.
    Unshared,
}

/// The store's answer, or what went wrong.
type Outcome = Result<Answer, Arc<str>>;

pub(super) struct Gate {
    requests: mpsc::Sender<Request>,
    /// The fault that was last reported, while it lasts.
    fault: Mutex<Option<Arc<str>>>,
}

impl Driver {
    /// Shares the key's rate limit, pause and monthly count with every process that gives the same
    /// Valkey or Redis `url` and the same `name`. `docs/fleet.md` has the details.
    ///
    /// It connects on first use. While the store is down or slow, calls go on under the local
    /// limits, and the hook hears [`Event::FleetDown`]. The name is stored, so don't use the API key.
    ///
    /// # Errors
    /// If the URL or the name is invalid.
    ///
    /// ```
    /// use redial::Policy;
    /// use redial::driver::Driver;
    ///
    /// let driver = Driver::new(Policy::expand()).fleet("redis://127.0.0.1:6379", "crawler")?;
    /// # Ok::<(), redial::driver::FleetError>(())
    /// ```
    pub fn fleet(mut self, url: &str, name: &str) -> Result<Self, FleetError> {
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(FleetError::Name);
        }
        let store = Store::new(url, name).ok_or(FleetError::Url)?;
        let month = self.retrier.lock().standing.month.clone();
        let worker = Worker::new(store, self.retrier.policy().clone(), month);
        let (requests, inbox) = mpsc::channel();
        // The thread ends when the last clone of the driver drops the sender.
        let thread = std::thread::Builder::new().name("redial-fleet".into());
        thread.spawn(move || worker.serve(&inbox)).map_err(FleetError::Thread)?;
        self.gate = Some(Arc::new(Gate { requests, fault: Mutex::default() }));
        Ok(self)
    }

    pub(super) fn consult(&self, job: Job) -> Answer {
        let Some(gate) = &self.gate else { return Answer::Unshared };
        let (sender, outcome) = mpsc::sync_channel(1);
        gate.submit(job, move |outcome| drop(sender.send(outcome)));
        self.hear(gate, outcome.recv_timeout(PATIENCE).ok())
    }

    #[cfg(feature = "tokio")]
    pub(super) async fn consult_async(&self, job: Job) -> Answer {
        let Some(gate) = &self.gate else { return Answer::Unshared };
        let (sender, outcome) = tokio::sync::oneshot::channel();
        gate.submit(job, move |outcome| drop(sender.send(outcome)));
        self.hear(gate, tokio::time::timeout(PATIENCE, outcome).await.ok().and_then(Result::ok))
    }

    /// For news that nobody is left to wait on.
    pub(super) fn tell(&self, job: Job) {
        if let Some(gate) = &self.gate {
            gate.submit(job, drop);
        }
    }

    /// Reports a change in the store's health, once.
    fn hear(&self, gate: &Gate, outcome: Option<Outcome>) -> Answer {
        let outcome = outcome.unwrap_or_else(|| Err(store::TOO_SLOW.into()));
        let fault = outcome.as_ref().err();
        let before = std::mem::replace(
            &mut *gate.fault.lock().unwrap_or_else(PoisonError::into_inner),
            fault.cloned(),
        );
        if fault != before.as_ref() {
            self.report(&fault.map_or(Event::FleetUp, |cause| Event::FleetDown { cause }));
        }
        outcome.unwrap_or(Answer::Unshared)
    }
}

impl Gate {
    fn submit(&self, job: Job, answer: impl FnOnce(Outcome) + Send + 'static) {
        // If the thread is gone, `answer` is dropped and the call goes on unshared.
        drop(self.requests.send(Request { job, at: now(), answer: Box::new(answer) }));
    }
}
