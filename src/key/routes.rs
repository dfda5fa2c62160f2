//! The small record that a scope keeps of its latest sends, and of those of its busiest routes.
//!
//! It holds no call. It tells a route that works from one that doesn't, and gives a new hold
//! something to measure.

use crate::base::time::{Nanos, SECOND, Tick};
use crate::decide::Path;
use crate::learn::{Evidence, Meter, Refusal};

const MOST_ROUTES: usize = 16;
/// When one must make room, each of a route's first few sends counts as so much more recent, and a refusal as two.
const SENIORITY: Nanos = 10 * SECOND;
/// A route is well with this much credit. An accepted send adds one, and a refusal takes more away.
const WELL: u8 = 3;
const MOST_CREDIT: u8 = 12;
const PENALTY: u8 = 4;
/// Trouble has spread once its lead is this much.
const WIDE: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Record {
    pub meter: Meter,
    pub evidence: Evidence,
    pub in_flight: u32,
    /// The path of the last send that was accepted.
    pub accepted: Option<Path>,
}

impl Record {
    #[inline]
    pub(super) fn send(&mut self, now: Tick) -> u64 {
        self.in_flight += 1;
        self.meter.send(now)
    }

    #[inline]
    pub(super) fn accept(&mut self, number: u64, path: &Path, sent: Tick) {
        // A number beyond its own is from a record that had to make room.
        self.evidence.accept(if number > self.meter.sends { 0 } else { number }, sent);
        self.accepted = Some(*path);
    }
}

#[derive(Debug, Default)]
pub(super) struct Route {
    pub id: u32,
    pub record: Record,
    pub credit: u8,
    /// Whether any of its replies has advertised a limit, once it has had one.
    pub advertises: Option<bool>,
}

impl Route {
    /// A wide hold leaves such a route alone.
    pub(super) fn is_well(&self) -> bool {
        self.credit >= WELL
    }

    /// Once it has been refused, a send that a hold has slowed down says nothing in its favour.
    pub(super) fn add_credit(&mut self, is_held: bool) {
        if !is_held || self.record.evidence.at == 0 {
            self.credit = MOST_CREDIT.min(self.credit + 1);
        }
    }

    pub(super) fn refuse(&mut self, number: u64, refusal: &Refusal, now: Tick) {
        self.credit = self.credit.saturating_sub(PENALTY);
        // The record may be younger than the send.
        self.record.evidence.refuse(number.min(self.record.meter.sends), refusal, now);
    }
}

/// Tells trouble on many routes from trouble on one, beside stray refusals on others.
///
/// It looks at the calls that a wide hold would add: those with no hold, on routes that are not well.
/// Each route that is refused adds one to the lead, and each send that is accepted takes one away.
#[derive(Debug, Default)]
#[repr(Rust, packed(4))]
pub(super) struct Spread {
    lead: u8,
    /// When the lead began.
    pub since: Tick,
}

impl Spread {
    #[inline]
    pub(super) fn accept(&mut self, sent: Tick) {
        self.lead = self.lead.saturating_sub(u8::from(sent > self.since));
    }

    /// Takes a refusal on a route that was `last_refused` then.
    pub(super) fn refuse(&mut self, last_refused: Tick, now: Tick) {
        if self.lead == 0 {
            (self.lead, self.since) = (1, now);
        } else if last_refused < self.since && self.lead <= WIDE {
            self.lead += 1;
        }
    }

    pub(super) fn is_wide(&self) -> bool {
        self.lead >= WIDE
    }
}

#[derive(Debug, Default)]
pub(super) struct Routes(pub Vec<Route>);

impl Routes {
    #[inline]
    pub(super) fn get(&self, id: u32) -> Option<&Route> {
        self.0.iter().find(|route| route.id == id)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: u32) -> Option<&mut Route> {
        self.0.iter_mut().find(|route| route.id == id)
    }

    /// Finds a route, or adds it in place of the one that matters least.
    #[inline]
    pub(super) fn entry(&mut self, id: u32) -> &mut Route {
        let index = self.0.iter().position(|route| route.id == id).unwrap_or_else(|| self.add(id));
        &mut self.0[index]
    }

    fn add(&mut self, id: u32) -> usize {
        let standing = |&index: &usize| {
            let Record { meter, evidence, .. } = &self.0[index].record;
            (meter.last_send + meter.sends.min(4) * SENIORITY).max(evidence.at + 2 * SENIORITY)
        };
        if let Some(least) =
            (0..self.0.len()).min_by_key(standing).filter(|_| self.0.len() == MOST_ROUTES)
        {
            self.0[least] = Route { id, ..Route::default() };
            return least;
        }
        self.0.reserve_exact(1);
        self.0.push(Route { id, ..Route::default() });
        self.0.len() - 1
    }
}
