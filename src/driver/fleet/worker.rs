//! The one thread that a process has for each store. It serves many keys in each round trip.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{iter, process, thread};

use redis::{Pipeline, Value};

use super::error::{Fault, FleetError};
use super::store::{RETRY_AFTER, Store, read};
use crate::base::time::{SECOND, Tick};

/// The most timers, and the most messages, that are served in one round trip.
const BATCH: usize = 256;
/// A key takes up to five round trips to recover from a lost log.
const MOST_TRIPS: u32 = 8;

/// One key's business with the store.
pub(super) trait Task: Send + Sync {
    /// Adds its commands, if it has anything to say.
    fn request(&self, commands: &mut Pipeline);
    fn take_replies(&self, replies: Vec<Value>, store_time: Tick) -> Result<Progress, Fault>;
    fn fail(&self, fault: &Fault);
}

pub(super) enum Progress {
    NeedsAnotherTrip,
    Done { again_in: Option<Duration> },
}

enum Message {
    Run(Arc<dyn Task>),
    /// It is dropped once the tasks before it are done.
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
        let find = |workers: &[Weak<Self>]| {
            workers.iter().filter_map(Weak::upgrade).find(|worker| worker.url == url)
        };
        if let Some(worker) = find(&workers_of_this_process()) {
            return Ok(worker);
        }
        let store = Store::open(url, key)?;
        let mut workers = workers_of_this_process();
        // Another thread may have connected meanwhile.
        if let Some(worker) = find(&workers) {
            return Ok(worker);
        }
        let (timeout, (inbox, messages)) = (store.timeout, mpsc::channel());
        let thread = thread::Builder::new().name("redial-fleet".into());
        thread.spawn(move || serve(store, &messages)).map_err(FleetError::Thread)?;
        let worker = Arc::new(Self { timeout, url: url.into(), process: process::id(), inbox });
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(Arc::downgrade(&worker));
        Ok(worker)
    }

    pub(super) fn run(&self, task: Arc<dyn Task>) -> Result<(), Fault> {
        self.send(Message::Run(task))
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

fn serve(mut store: Store, messages: &Receiver<Message>) {
    let mut timers = Timers::default();
    loop {
        let first = match messages.recv_timeout(timers.time_to_next()) {
            Err(RecvTimeoutError::Disconnected) => return,
            message => message.ok(),
        };
        let mut tasks: Vec<_> = iter::from_fn(|| timers.pop_due()).take(BATCH).flatten().collect();
        let mut flushes = Vec::new();
        for message in first.into_iter().chain(messages.try_iter()).take(BATCH) {
            match message {
                Message::Run(task) => tasks.push(task),
                Message::Flush(done) => flushes.push(done),
            }
        }
        let mut seen = HashSet::new();
        tasks.retain(|task| seen.insert(address(task)));
        for (task, delay) in finish(&mut store, tasks) {
            timers.set(&task, Instant::now() + delay);
        }
    }
}

fn address(task: &Arc<dyn Task>) -> usize {
    Arc::as_ptr(task).addr()
}

/// At most one for each task.
#[derive(Default)]
struct Timers {
    by_time: BTreeMap<(Instant, usize), Weak<dyn Task>>,
    by_address: HashMap<usize, Instant>,
}

impl Timers {
    fn set(&mut self, task: &Arc<dyn Task>, at: Instant) {
        if let Some(old) = self.by_address.insert(address(task), at) {
            self.by_time.remove(&(old, address(task)));
        }
        self.by_time.insert((at, address(task)), Arc::downgrade(task));
    }

    fn time_to_next(&self) -> Duration {
        self.by_time.keys().next().map_or(Duration::MAX, |(at, _)| *at - Instant::now())
    }

    /// Its task may have been dropped.
    fn pop_due(&mut self) -> Option<Option<Arc<dyn Task>>> {
        let timer = self.by_time.first_entry().filter(|timer| timer.key().0 <= Instant::now())?;
        self.by_address.remove(&timer.key().1);
        Some(timer.remove().upgrade())
    }
}

/// Makes round trips until each task is done or has failed. Returns those to run again, and how soon.
fn finish(store: &mut Store, mut tasks: Vec<Arc<dyn Task>>) -> Vec<(Arc<dyn Task>, Duration)> {
    let mut later = Vec::new();
    for trip in 1..=MOST_TRIPS {
        for (task, progress) in round_trip(store, std::mem::take(&mut tasks)) {
            match progress {
                Ok(Progress::Done { again_in }) => later.extend(again_in.map(|it| (task, it))),
                Ok(Progress::NeedsAnotherTrip) if trip < MOST_TRIPS => tasks.push(task),
                failure => {
                    task.fail(&failure.err().unwrap_or(Fault::LosesLog));
                    later.push((task, RETRY_AFTER));
                }
            }
        }
    }
    later
}

type Outcome = (Arc<dyn Task>, Result<Progress, Fault>);

fn round_trip(store: &mut Store, tasks: Vec<Arc<dyn Task>>) -> Vec<Outcome> {
    let (mut commands, mut asked) = (redis::pipe(), Vec::new());
    for task in tasks {
        let before = commands.len();
        task.request(&mut commands);
        if commands.len() > before {
            asked.push((task, commands.len() - before));
        }
    }
    if asked.is_empty() {
        return Vec::new();
    }
    let mut answer = store.query(commands.cmd("TIME")).and_then(|mut replies| {
        let (seconds, micros): (u32, u32) = read(replies.pop())?;
        Ok((replies.into_iter(), u64::from(seconds) * SECOND + u64::from(micros) * 1000))
    });
    let outcome = |(task, count): (Arc<dyn Task>, usize)| {
        let progress = match &mut answer {
            Ok((replies, time)) => task.take_replies(replies.take(count).collect(), *time),
            Err(fault) => Err(fault.clone()),
        };
        (task, progress)
    };
    asked.into_iter().map(outcome).collect()
}
