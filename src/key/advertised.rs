//! Which of a scope's sets of advertised limits a reply speaks of.

use super::scope::Scope;
use super::settlement::Settlement;
use crate::base::time::Tick;
use crate::decide::Outcome;
use crate::limits::{AdvertisedLimits, Answered, Counter, Load};
use crate::policy::Settings;
use crate::reply::advertised::Advertised;

/// The limits of further routes are not followed.
const MOST_SETS: usize = 32;

impl Scope {
    #[inline(never)]
    pub(super) fn record_advertised(
        &mut self,
        send: &Settlement<'_>,
        policy: &Settings,
        now: Tick,
    ) {
        let (Settlement { permit, feedback, advertised, .. }, path) = (*send, &send.demand.path);
        let (own, is_refused) =
            (Load::one(send.demand.cost), feedback.outcome != Outcome::Accepted);
        let mut answered = Answered {
            number: permit.receipt.number,
            sent: permit.sent.tick,
            own,
            since: Load::default(),
            others: 0,
            is_refused,
            hint: feedback.hint.filter(|_| is_refused),
        };
        let index = match advertised.iter().any(Counter::can_follow) {
            true => self.limits_for(send, &answered, policy),
            false => self.applying(path).advertised,
        };
        let Some(index) = index else { return };
        let (record, is_wide) = (self.record_for(index, path), self.advertised[index].is_wide());
        let number = if is_wide { answered.number } else { permit.receipt.number_in_route };
        let calls = record.meter.sends.saturating_sub(number);
        answered.since = Load { calls, cost: calls.wrapping_mul(own.cost) };
        answered.others = record.in_flight;
        self.advertised[index].record(advertised, path, answered, permit.receipt.tally, now);
    }

    /// Finds or makes the advertised limits that a reply speaks of, and puts its route under them.
    fn limits_for(
        &mut self,
        send: &Settlement<'_>,
        answered: &Answered,
        policy: &Settings,
    ) -> Option<usize> {
        let (path, by_route) = (&send.demand.path, send.is_by_route(policy));
        self.routes.get_mut(path.route).into_iter().for_each(|it| it.advertises = Some(true));
        let agree = |limits: &AdvertisedLimits| match by_route {
            true => limits.agree_with(send.advertised, path, answered),
            false if path.is_known() => !limits.is_named_otherwise(send.advertised),
            false => limits.covers(path),
        };
        let current = self.advertised_for(path);
        if current.is_some_and(|index| agree(&self.advertised[index])) {
            return current;
        }
        let other = self.advertised.iter().position(agree);
        current.into_iter().for_each(|index| self.advertised[index].remove_route(path));
        if let Some(index) = other {
            self.advertised[index].add_route(path);
            return other;
        }
        (self.advertised.len() < MOST_SETS).then(|| {
            self.last_id += 1;
            let is_own = by_route || path.is_known() && !self.advertised.is_empty();
            let index = if is_own { 0 } else { self.advertised.len() };
            self.advertised
                .insert(index, AdvertisedLimits::new(self.last_id, is_own.then_some(path)));
            index
        })
    }

    /// Whether a reply names another counter than the one that most of the scope's replies do.
    pub(super) fn names_other_counter(&self, adverts: &[Advertised]) -> bool {
        let usual = self.advertised.iter().max_by_key(|limits| limits.replies);
        usual.is_some_and(|usual| usual.is_named_otherwise(adverts))
    }
}
