//! Whose turn it is among processes: each that waits gets a send in every round, however far it is.

use serde::{Deserialize, Serialize};

use super::post::{Post, Want, default_lapse};
use crate::base::time::{Nanos, Tick};
use crate::limits::Load;

/// The processes that hold a grant or want one, in the order of their coming.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Turns(Vec<Place>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Place {
    member: u64,
    heard_ns: Tick,
    #[serde(default = "default_lapse")]
    lapse_ns: Nanos,
    held: Load,
    want: Option<Want>,
    /// The round of its next send.
    round: u64,
}

impl Turns {
    /// Takes out the next process to have lapsed. Returns what it held, and when it lapsed.
    pub(super) fn next_lapse(&mut self, now: Tick) -> Option<(Load, Tick)> {
        let lapses = self.0.iter().map(|place| place.heard_ns.saturating_add(place.lapse_ns));
        let (lapsed, index) = lapses.zip(0..).min()?;
        (lapsed <= now).then(|| (self.0.remove(index).held, lapsed))
    }

    /// One that was not waiting joins at the back of the present round, with no credit for the past.
    pub(super) fn record(&mut self, post: &Post, now: Tick) {
        let (member, held, want) = (post.member, post.report.holding, post.report.want);
        let place = Place { member, heard_ns: now, lapse_ns: post.lapse_ns, held, want, round: 0 };
        let still_waits = |old: &&mut Place| old.member == member && old.want.and(want).is_some();
        if let Some(old) = self.0.iter_mut().find(still_waits) {
            *old = Place { round: old.round, ..place };
            return;
        }
        self.0.retain(|old| old.member != member);
        if want.is_some() || held != Load::default() {
            let round = self.waiting().map(|(place, _)| place.round).min().unwrap_or(0);
            self.0.push(Place { round, ..place });
        }
    }

    pub(super) fn held(&self) -> Load {
        self.0.iter().map(|place| place.held).sum()
    }

    /// All that must fit for a member to make so many sends: those, and the others' that come first.
    pub(super) fn load_through(&self, member: u64, sends: u64) -> Load {
        let own = self.waiting().find(|(place, _)| place.member == member);
        let past_last = own.map_or(0, |(place, _)| place.round.saturating_add(sends));
        let mut is_behind = false;
        let loads = self.waiting().map(|(place, want)| {
            let rounds = past_last.saturating_sub(place.round).saturating_sub(is_behind.into());
            is_behind |= place.member == member;
            want.load(rounds)
        });
        self.held() + loads.sum()
    }

    pub(super) fn grant(&mut self, member: u64, sends: u64) -> Load {
        let place = self.0.iter_mut().find(|place| place.member == member);
        let Some((want, place)) = place.and_then(|it| Some((it.want.filter(|_| sends > 0)?, it)))
        else {
            return Load::default();
        };
        let grant = want.load(sends);
        (place.held, place.round) = (place.held + grant, place.round.saturating_add(sends));
        let first = Load::one(want.cost_each);
        place.want = want.more.checked_sub(sends as u32).map(|more| Want { first, more, ..want });
        grant
    }

    fn waiting(&self) -> impl Iterator<Item = (&Place, Want)> {
        self.0.iter().filter_map(|place| Some((place, place.want?)))
    }
}
