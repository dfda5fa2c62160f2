//! Sharing what members learn of a scope's limits. Only the scopes that are in use are looked at.

use std::collections::BTreeSet;
use std::mem;

use super::ledger::Ledger;
use super::post::Lesson;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::key::Key;
use crate::learn::Learned;
use crate::policy::Settings;

const SHARE_EVERY: Nanos = SECOND;

#[derive(Default)]
pub(super) struct Lessons {
    /// The scopes in which calls wait for a grant.
    pub waiting: BTreeSet<u64>,
    /// Those that have had sends. A hold sets its limits as it sends, and every send is posted.
    pub sending: BTreeSet<u64>,
    last_shared: Tick,
}

impl Lessons {
    /// What the key has learned lately, to be posted.
    pub(super) fn share(&mut self, key: &mut Key, policy: &Settings) -> Vec<Lesson> {
        let now = key.now().tick;
        if now < self.last_shared + SHARE_EVERY {
            return Vec::new();
        }
        let lesson = |scope| {
            let Learned { coverage: covers, rate, cap: in_flight, at } = key.learned_in(scope)?;
            let left_ns = policy.learn?.checked_sub(now.saturating_sub(at))?;
            Some(Lesson { scope, covers, rate, in_flight, left_ns })
        };
        let lessons: Vec<_> = mem::take(&mut self.sending).into_iter().filter_map(lesson).collect();
        if !lessons.is_empty() {
            self.last_shared = now;
        }
        lessons
    }

    /// Starts the key's new scopes from what others have learned.
    pub(super) fn adopt(&mut self, ledger: &Ledger, key: &mut Key, policy: &Settings) {
        for scope in mem::take(&mut self.waiting) {
            let Some((lesson, forget)) = ledger.lesson(scope).zip(policy.learn) else { continue };
            let learned = Learned {
                coverage: lesson.covers,
                rate: lesson.rate.filter(|&rate| rate > 0.0),
                cap: lesson.in_flight.map(|cap| cap.max(1)),
                at: key.now().tick.saturating_sub(forget.saturating_sub(lesson.left_ns)),
            };
            key.start_from(scope, &learned);
        }
    }
}
