//! The gate's thread. It puts all waiting jobs to the store at once, and outlasts the store's faults.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::arrears::Arrears;
use super::batch::Batch;
use super::store::{Fault, Store};
use super::{Answer, Job, Outcome, PATIENCE};
use crate::base::jitter::Jitter;
use crate::base::time::{Nanos, Tick};
use crate::driver::{now, seed};
use crate::limits::{Month, Obstacle};
use crate::{Now, Policy};

/// How long a store that failed is left alone.
const REST: Duration = Duration::from_secs(1);
/// How long a job races other processes for the entry: well within its caller's [`PATIENCE`].
const RACE: Nanos = PATIENCE.as_nanos() as Nanos / 5;
const MAX_BATCH: usize = 4096;

pub(super) struct Request {
    pub job: Job,
    pub at: Now,
    pub answer: Box<dyn FnOnce(Outcome) + Send>,
}

struct Round {
    answers: Vec<Answer>,
    /// False if another process wrote first each time, so that the store has none of this.
    won: bool,
}

pub(super) struct Worker {
    store: Store,
    policy: Policy,
    /// The count as last seen, for a store that has lost it.
    month: Month,
    arrears: Arrears,
    /// When the latest were made.
    grants: VecDeque<Tick>,
    resting: Option<(Instant, Arc<str>)>,
    jitter: Jitter,
}

impl Worker {
    pub(super) fn new(store: Store, policy: Policy, month: Month) -> Self {
        let (arrears, jitter) = (Arrears::default(), Jitter::new(seed()));
        Self { store, policy, month, arrears, grants: VecDeque::new(), resting: None, jitter }
    }

    pub(super) fn serve(mut self, inbox: &Receiver<Request>) {
        loop {
            let is_pressing = self.arrears.are_pressing(now());
            let idle = if is_pressing { Duration::from_nanos(RACE) } else { Duration::MAX };
            let first = match inbox.recv_timeout(idle) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            self.answer(first.into_iter().chain(inbox.try_iter().take(MAX_BATCH)).collect());
        }
    }

    fn answer(&mut self, requests: Vec<Request>) {
        let oldest = requests.first().map_or_else(now, |request| request.at);
        // A call that was just granted may have been counted as ahead. Counting it twice would make
        // another sleep through a free slot, while one too few only makes it ask again.
        self.grants.drain(..self.grants.partition_point(|&at| at + RACE < oldest.tick));
        let current = |request: &Request| match request.job {
            Job::Ask { ahead } => Job::Ask { ahead: ahead.saturating_sub(self.grants.len()) },
            job => job,
        };
        let jobs: Vec<_> = requests.iter().map(current).collect();
        let round = self.consult(&jobs, oldest.tick + RACE);
        for (index, Request { job, at, answer }) in requests.into_iter().enumerate() {
            answer(match &round {
                Ok(Round { answers, won: true }) => Ok(answers[index]),
                Ok(Round { answers, won: false }) => Ok(self.after_losing(answers[index], job, at)),
                Err(cause) => {
                    self.arrears.note(job, at);
                    Err(cause.clone())
                }
            });
        }
    }

    /// A lost race shows that the store is well, so a send under a limit must not go without it.
    fn after_losing(&mut self, unwritten: Answer, job: Job, at: Now) -> Answer {
        let policy = self.policy.settings();
        let has_ceiling = policy.rate_limits.first().copied().is_some()
            || policy.quota.is_some_and(|it| it.enforce);
        match unwritten {
            Answer::Granted(_) if has_ceiling => {
                return Answer::Refused(Obstacle::Turn(self.jitter.between(1, 5 * RACE)));
            }
            Answer::Granted(_) | Answer::Noted => self.arrears.note(job, at),
            _ => {}
        }
        unwritten
    }

    fn consult(&mut self, jobs: &[Job], give_up: Tick) -> Result<Round, Arc<str>> {
        if let Some((_, cause)) = self.resting.as_ref().filter(|(until, _)| Instant::now() < *until)
        {
            return Err(cause.clone());
        }
        let answers = match self.transact(jobs, give_up) {
            // A connection that was idle may have been closed by a store that is well.
            Err(Fault::Disconnected(_)) => self.transact(jobs, give_up),
            answers => answers,
        };
        answers.map_err(|fault| {
            self.resting.insert((Instant::now() + REST, fault.to_string().into())).1.clone()
        })
    }

    /// Compare-and-set, until no other process has written in between or it is time to give up.
    fn transact(&mut self, jobs: &[Job], give_up: Tick) -> Result<Round, Fault> {
        let batch = Batch::new(self.policy.settings(), jobs);
        loop {
            let mut snapshot = self.store.read(batch.places(), &self.month)?;
            let (entry, there) = (&mut snapshot.entry, snapshot.now);
            entry.standing.month.turn(there.unix);
            let stored = entry.standing.clone();
            self.arrears.apply(&mut entry.standing, now(), there);
            let answers = batch.answer(&mut entry.standing, &snapshot.sends, there);

            let granted =
                answers.iter().filter(|answer| matches!(answer, Answer::Granted(_))).count();
            let unchanged = granted == 0 && entry.standing == stored && !entry.needs_writing;
            if unchanged
                || self.store.write(
                    entry,
                    self.policy.settings().rate_limits.first().copied(),
                    granted,
                    there,
                )?
            {
                (self.month, self.arrears) = (snapshot.entry.standing.month, Arrears::default());
                self.grants.extend(iter::repeat_n(now().tick, granted));
                return Ok(Round { answers, won: true });
            }
            if now().tick >= give_up {
                return Ok(Round { answers, won: false });
            }
        }
    }
}
