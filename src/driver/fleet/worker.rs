//! The one thread that a process has for each store. It serves many keys in each round trip.
//!
//! A key is always locked before its member.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use redis::Pipeline;

use super::error::{Fault, FleetError};
use super::member::Member;
use super::replica::Answer;
use super::store::{RETRY_AFTER, Store, read};
use crate::base::stop::Cause;
use crate::base::time::{Now, SECOND};
use crate::driver::clock::now;
use crate::key::Turn;
use crate::key::outside::{Event, Outside, Question};
use crate::{Retrier, Usage};

/// The most timers, and the most messages, that are served in one round trip.
const BATCH: usize = 256;
/// A key takes up to five round trips to recover from a lost log.
const MOST_TRIPS: u32 = 8;

/// Ties a key to its member and to the worker.
struct Link {
    /// The key holds its link, so the link must not hold the key.
    key: Box<dyn Fn() -> Option<Retrier> + Send + Sync>,
    member: Mutex<Member>,
    worker: Arc<Worker>,
}

impl Link {
    fn member(&self) -> MutexGuard<'_, Member> {
        self.member.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn job(self: Arc<Self>) -> Option<Job> {
        (self.key)().map(|retrier| Job { link: self, retrier })
    }

    /// Changes the member, and calls the worker if it then has something to post.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Member) -> T) -> T {
        let member = &mut *self.member();
        let result = change(member);
        if member.needs_worker()
            && let Some(job) = self.clone().job()
            && let Err(fault) = self.worker.send(Message::Run(job))
        {
            member.fail(&fault);
        }
        result
    }
}

impl Outside for Arc<Link> {
    fn check(&self, question: Question<'_>, turn: &mut Turn) -> Result<(), Cause> {
        self.update(|member| member.check(question, turn))
    }

    fn record(&self, event: Event<'_>, now: Now) {
        self.update(|member| member.record(event, now));
    }

    fn show(&self, usage: &mut Usage, now: Now) {
        self.member().show(usage, now);
    }
}

/// One key's business with the store. It keeps the key alive until its news has gone.
struct Job {
    link: Arc<Link>,
    retrier: Retrier,
}

enum Progress {
    NeedsAnotherTrip,
    Done { again_in: Option<Duration> },
}

impl Job {
    /// Returns how many commands it has added.
    fn request(&self, commands: &mut Pipeline) -> usize {
        let (mut key, policy) = (self.retrier.lock_at(now()), self.retrier.settings());
        let (backlog, before) = (key.backlog(policy), commands.len());
        self.link.member().request(&mut key, backlog, policy, commands);
        commands.len() - before
    }

    fn take_answer(&self, answer: Answer) -> Result<Progress, Fault> {
        let (mut key, policy) = (self.retrier.lock_at(now()), self.retrier.settings());
        let Some(has_lifted) = self.link.member().take_answer(answer, &mut key, policy)? else {
            return Ok(Progress::NeedsAnotherTrip);
        };
        // The key's clock is ahead of the system's where a test has paused tokio's.
        let (offered, now) = (key.resume(has_lifted, policy), key.now().tick);
        let next = self.link.member().next_post(offered, now);
        Ok(Progress::Done { again_in: next.map(|at| Duration::from_nanos(at.saturating_sub(now))) })
    }

    fn fail(&self, fault: &Fault) {
        let mut key = self.retrier.lock_at(now());
        self.link.member().lose_log(fault);
        key.resume(true, self.retrier.settings());
    }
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

    pub(super) fn attach(self: &Arc<Self>, key: &Retrier, member: Member) {
        let link =
            Link { key: Box::new(key.downgrade()), member: member.into(), worker: self.clone() };
        key.lock_at(now()).join(Box::new(Arc::new(link)));
    }

    /// Waits for the jobs that have been given so far, or for the timeout.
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

/// Closing the inbox takes a lock that the thread may have held at a fork.
impl Drop for Worker {
    fn drop(&mut self) {
        if self.process != process::id() {
            mem::forget(mem::replace(&mut self.inbox, mpsc::channel().0));
        }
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

/// When each link is to be served again, by its address.
type Timers = HashMap<*const Link, (Instant, Weak<Link>)>;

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
        let mut jobs: Vec<_> = due.filter_map(|(_, (_, link))| link.upgrade()?.job()).collect();
        let mut flushes = Vec::new();
        for message in first.into_iter().chain(messages.try_iter()).take(BATCH) {
            match message {
                Message::Run(job) => jobs.push(job),
                Message::Flush(done) => flushes.push(done),
            }
        }
        let mut seen = HashSet::new();
        jobs.retain(|job| seen.insert(Arc::as_ptr(&job.link)));
        for trip in 1..=MOST_TRIPS {
            round_trip(&mut store, &mut jobs, trip == MOST_TRIPS, &mut timers);
        }
    }
}

/// Leaves in `jobs` those that need another trip.
fn round_trip(store: &mut Store, jobs: &mut Vec<Job>, is_last: bool, timers: &mut Timers) {
    let mut commands = redis::pipe();
    let asked = jobs.drain(..).map(|job| (job.request(&mut commands), job));
    let asked: Vec<_> = asked.filter(|&(count, _)| count > 0).collect();
    if asked.is_empty() {
        return;
    }
    let mut answer = store.query(commands.cmd("TIME")).and_then(|mut replies| {
        let (seconds, micros): (u32, u32) = read(replies.pop())?;
        Ok((replies.into_iter(), u64::from(seconds) * SECOND + u64::from(micros) * 1000))
    });
    for (count, job) in asked {
        let progress = match &mut answer {
            Ok((replies, time)) => Answer::parse(replies.take(count).collect(), *time)
                .and_then(|it| job.take_answer(it)),
            Err(fault) => Err(fault.clone()),
        };
        let delay = match progress {
            Ok(Progress::Done { again_in: Some(delay) }) => delay,
            Ok(Progress::Done { again_in: None }) => continue,
            Ok(Progress::NeedsAnotherTrip) if !is_last => {
                jobs.push(job);
                continue;
            }
            failure => {
                job.fail(&failure.err().unwrap_or(Fault::LosesLog));
                RETRY_AFTER
            }
        };
        timers.insert(Arc::as_ptr(&job.link), (Instant::now() + delay, Arc::downgrade(&job.link)));
    }
}
