//! The one thread that a process has for each store. It serves many keys in each round trip.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use redis::{Pipeline, Value};

use super::error::{Fault, FleetError};
use super::store::{RETRY_AFTER, Store, read};
use crate::Retrier;
use crate::base::time::{SECOND, Tick};

/// The most timers, and the most messages, that are served in one round trip.
const BATCH: usize = 256;
/// A key takes up to five round trips to recover from a lost log.
const MOST_TRIPS: u32 = 8;

/// One key's business with the store.
pub(super) trait Task: Send + Sync {
    fn key(&self) -> Option<Retrier>;
    /// Adds its commands, if it has anything to say.
    fn request(&self, key: &Retrier, commands: &mut Pipeline);
    fn take_replies(
        &self,
        key: &Retrier,
        replies: Vec<Value>,
        store_time: Tick,
    ) -> Result<Progress, Fault>;
    fn fail(&self, key: &Retrier, fault: &Fault);
}

pub(super) enum Progress {
    NeedsAnotherTrip,
    Done { again_in: Option<Duration> },
}

/// It keeps the key alive until its news has gone.
type Job = (Arc<dyn Task>, Retrier);

fn job(task: Arc<dyn Task>) -> Option<Job> {
    task.key().map(|key| (task, key))
}

enum Message {
    Run(Job),
    /// It is dropped once the jobs before it are done.
    Flush(Sender<()>),
}

/// A handle on the thread, which ends when this is dropped.
pub(super) struct Worker {
    pub timeout: Duration,
    url: String,
    process: u32,
    inbox: Sender<Message>,
}

impl Worker {
    /// Finds this process's worker for `url`, or connects and starts one.
    pub(super) fn for_store(url: &str, key: &str) -> Result<Arc<Self>, FleetError> {
        let mut workers = workers_of_this_process();
        if let Some(worker) = workers.iter().filter_map(Weak::upgrade).find(|it| it.url == url) {
            return Ok(worker);
        }
        let store = Store::open(url, key)?;
        let (timeout, (inbox, messages)) = (store.timeout, mpsc::channel());
        let thread = thread::Builder::new().name("redial-fleet".into());
        thread.spawn(move || serve(store, &messages)).map_err(FleetError::Thread)?;
        let worker = Arc::new(Self { timeout, url: url.into(), process: process::id(), inbox });
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(Arc::downgrade(&worker));
        Ok(worker)
    }

    pub(super) fn run(&self, task: Arc<dyn Task>) -> Result<(), Fault> {
        job(task).map_or(Ok(()), |job| self.send(Message::Run(job)))
    }

    /// Waits for the tasks that have been given so far, or for the timeout.
    pub(super) fn flush(&self) {
        let (done, wait) = mpsc::channel();
        if self.send(Message::Flush(done)).is_ok() {
            let _ = wait.recv_timeout(self.timeout);
        }
    }

    fn send(&self, message: Message) -> Result<(), Fault> {
        if self.process != process::id() {
            return Err(Fault::Forked);
        }
        self.inbox.send(message).map_err(|_| Fault::Disconnected("its thread has ended".into()))
    }
}

/// A forked child has none of its parent's threads, and its parent's lock may be held for good. So
/// each process has a list of its own.
fn workers_of_this_process() -> MutexGuard<'static, Vec<Weak<Worker>>> {
    #[derive(Default)]
    struct List {
        process: u32,
        workers: Mutex<Vec<Weak<Worker>>>,
        of_child: OnceLock<Box<List>>,
    }
    static FIRST: OnceLock<Box<List>> = OnceLock::new();
    let new = || Box::new(List { process: process::id(), ..List::default() });
    let mut list = FIRST.get_or_init(new);
    while list.process != process::id() {
        list = list.of_child.get_or_init(new);
    }
    list.workers.lock().unwrap_or_else(PoisonError::into_inner)
}

/// When each task is to run again, by its address.
type Timers = HashMap<usize, (Instant, Weak<dyn Task>)>;

fn serve(mut store: Store, messages: &Receiver<Message>) {
    let mut timers = Timers::new();
    loop {
        let next = timers.values().map(|(at, _)| *at).min();
        let first =
            match messages.recv_timeout(next.map_or(Duration::MAX, |at| at - Instant::now())) {
                Err(RecvTimeoutError::Disconnected) => return,
                message => message.ok(),
            };
        let now = Instant::now();
        let due = timers.extract_if(|_, (at, _)| *at <= now).take(BATCH);
        let mut jobs: Vec<_> = due.filter_map(|(_, (_, task))| job(task.upgrade()?)).collect();
        let mut flushes = Vec::new();
        for message in first.into_iter().chain(messages.try_iter()).take(BATCH) {
            match message {
                Message::Run(job) => jobs.push(job),
                Message::Flush(done) => flushes.push(done),
            }
        }
        let mut seen = HashSet::new();
        jobs.retain(|(task, _)| seen.insert(Arc::as_ptr(task).addr()));
        for trip in 1..=MOST_TRIPS {
            round_trip(&mut store, &mut jobs, trip == MOST_TRIPS, &mut timers);
        }
    }
}

/// Leaves in `jobs` those that need another trip.
fn round_trip(store: &mut Store, jobs: &mut Vec<Job>, is_last: bool, timers: &mut Timers) {
    let (mut commands, mut asked) = (redis::pipe(), Vec::new());
    for (task, key) in mem::take(jobs) {
        let before = commands.len();
        task.request(&key, &mut commands);
        if commands.len() > before {
            asked.push((task, key, commands.len() - before));
        }
    }
    if asked.is_empty() {
        return;
    }
    let mut answer = store.query(commands.cmd("TIME")).and_then(|mut replies| {
        let (seconds, micros): (u32, u32) = read(replies.pop())?;
        Ok((replies.into_iter(), u64::from(seconds) * SECOND + u64::from(micros) * 1000))
    });
    for (task, key, count) in asked {
        let progress = match &mut answer {
            Ok((replies, time)) => task.take_replies(&key, replies.take(count).collect(), *time),
            Err(fault) => Err(fault.clone()),
        };
        let delay = match progress {
            Ok(Progress::Done { again_in: Some(delay) }) => delay,
            Ok(Progress::Done { again_in: None }) => continue,
            Ok(Progress::NeedsAnotherTrip) if !is_last => {
                jobs.push((task, key));
                continue;
            }
            failure => {
                task.fail(&key, &failure.err().unwrap_or(Fault::LosesLog));
                RETRY_AFTER
            }
        };
        timers.insert(Arc::as_ptr(&task).addr(), (Instant::now() + delay, Arc::downgrade(&task)));
    }
}
