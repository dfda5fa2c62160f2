//! The gate's thread. It puts all waiting jobs to the store at once, and outlasts the store's faults.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::store::{Fault, Store};
use super::{Answer, Job, Outcome, PATIENCE};
use crate::limits::Month;
use crate::{Failure, Now, Policy};

/// How long a store that failed is left alone.
const REST: Duration = Duration::from_secs(1);
const MAX_BATCH: usize = 4096;

pub(super) struct Request {
    pub job: Job,
    pub at: Now,
    pub answer: Box<dyn FnOnce(Outcome) + Send>,
}

pub(super) struct Worker {
    store: Store,
    policy: Policy,
    /// The count as last seen, for a store that has lost it.
    month: Month,
    /// Sends that were made while the store gave no answer, to be counted when it does.
    unshared: Month,
    resting: Option<(Instant, Arc<str>)>,
}

impl Worker {
    pub(super) fn new(store: Store, policy: Policy, month: Month) -> Self {
        Self { store, policy, month, unshared: Month::default(), resting: None }
    }

    pub(super) fn serve(mut self, inbox: &mpsc::Receiver<Request>) {
        while let Ok(first) = inbox.recv() {
            let requests: Vec<_> =
                [first].into_iter().chain(inbox.try_iter().take(MAX_BATCH)).collect();
            let jobs: Vec<_> = requests.iter().map(|request| request.job).collect();
            match self.answer(&jobs) {
                Ok(answers) => {
                    for (request, answer) in requests.into_iter().zip(answers) {
                        (request.answer)(Ok((answer, self.month.count)));
                    }
                }
                Err(cause) => {
                    for request in requests {
                        self.note_unshared(&request);
                        (request.answer)(Err(cause.clone()));
                    }
                }
            }
        }
    }

    fn answer(&mut self, jobs: &[Job]) -> Result<Vec<Answer>, Arc<str>> {
        if let Some((_, cause)) = self.resting.as_ref().filter(|(until, _)| Instant::now() < *until)
        {
            return Err(cause.clone());
        }
        let answers = match self.transact(jobs) {
            // A connection that was idle may have been closed by a store that is well.
            Err(Fault::Disconnected(_)) => self.transact(jobs),
            answers => answers,
        };
        answers.map_err(|fault| {
            self.resting.insert((Instant::now() + REST, fault.to_string().into())).1.clone()
        })
    }

    /// Compare-and-set, until no other process has written in between.
    fn transact(&mut self, jobs: &[Job]) -> Result<Vec<Answer>, Fault> {
        let give_up = Instant::now() + PATIENCE;
        let batch = Batch::new(self.policy.settings(), jobs);
        while Instant::now() < give_up {
            let mut snapshot = self.store.read(batch.places(), &self.month)?;
            let (entry, now) = (&mut snapshot.entry, snapshot.now);
            self.unshared.turn(now.unix);
            entry.standing.month.turn(now.unix);
            let stored = entry.standing.clone();
            entry.standing.month.count = stored.month.count.saturating_add(self.unshared.count);
            let answers = batch.answer(&mut entry.standing, &snapshot.sends, now);

            let granted =
                answers.iter().filter(|answer| matches!(answer, Answer::Granted(_))).count();
            let unchanged = granted == 0 && entry.standing == stored && !entry.needs_writing;
            if unchanged
                || self.store.write(entry, self.policy.settings().rate_limit, granted, now)?
            {
                (self.month, self.unshared.count) = (snapshot.entry.standing.month, 0);
                return Ok(answers);
            }
        }
        Err(Fault::TooSlow)
    }

    fn note_unshared(&mut self, request: &Request) {
        self.unshared.turn(request.at.unix);
        match request.job {
            Job::Ask { .. } => self.unshared.count += 1,
            Job::Settle(receipt, ruling) if ruling.failure == Some(Failure::NotSent) => {
                self.unshared.take_back(receipt.sent.unix);
            }
            _ => {}
        }
    }
}
