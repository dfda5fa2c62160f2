//! A key's figures, for its user to see.

use std::sync::Arc;
use std::time::Duration;

use super::Key;
use super::scope::Applying;
use crate::base::wait::WaitReason;
use crate::decide::Demand;
use crate::limits::{Counter, Load};
use crate::policy::Settings;
use crate::reply::advertised::Unit;

/// A key's counters and limits at one instant. Where origins, scopes or routes differ, it has the tightest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Sends granted since the retrier was made.
    pub sends: u64,
    /// How many of those were not a call's first.
    pub retries: u64,
    /// Replies that were throttles.
    pub throttles: u64,
    /// Calls in the queue.
    pub waiting: usize,
    /// Why a send would have to wait now, if it would.
    pub held_by: Option<WaitReason>,
    /// How many sends the policy's rate limits have room for, if it has any that count requests.
    pub room: Option<usize>,
    /// Attempts that the server may be at work on.
    pub in_flight: usize,
    /// The policy's `max_in_flight`.
    pub max_in_flight: Option<usize>,
    /// The pace that refusals have taught, in sends a second.
    pub learned_rate: Option<f64>,
    /// The cap on calls in flight that refusals have taught.
    pub learned_in_flight: Option<usize>,
    /// What is thought to be left of the tightest limit that the server advertises.
    pub advertised_remaining: Option<u64>,
    /// How long the present outage has lasted.
    pub outage_for: Option<Duration>,
    /// Sends in this UTC month.
    pub month_count: u64,
    /// The policy's `quota.per_month`.
    pub month_limit: Option<u64>,
    /// Tokens in the retry budget, if the policy has one.
    pub tokens: Option<f64>,
    /// What is left of the pause, if there is one.
    pub paused_for: Option<Duration>,
    /// How long the breaker will stop calls, if it is open.
    pub breaker_open_for: Option<Duration>,
    /// The [labelled keys](crate::Retrier::key) that the retrier holds beside this one.
    pub keys: usize,
    /// Whether the limits are being shared, if the key is in a fleet.
    pub fleet: Option<FleetHealth>,
}

/// Whether a key's limits are being shared with its fleet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FleetHealth {
    /// The store has not answered yet.
    Joining,
    /// They are.
    Shared,
    /// They are, but the processes don't agree.
    #[non_exhaustive]
    Mismatched {
        /// On what, and what comes of it.
        cause: &'static str,
    },
    /// The store is of no use, so calls go on under the local limits alone.
    #[non_exhaustive]
    Down {
        /// What is wrong.
        cause: Arc<str>,
    },
}

impl Key {
    pub(crate) fn usage(&mut self, policy: &Settings) -> Usage {
        let (now, one) = (self.now.tick, Load::one(1));
        let wait = self.limits.wait(one, one, 0, self.now).ok().flatten();
        let limits = &self.limits;
        let requests = limits.rates.iter().filter(|rate| rate.limit.unit == Unit::Requests);
        let paused = self.pauses.values().map(|pause| pause.until().saturating_sub(now)).max();
        let is_waiting = self.pauses.values().any(|pause| pause.wait(policy, now).is_some());
        let breakers = self.origins.0.values().filter_map(|origin| origin.breaker.open_for(now));
        let mut usage = Usage {
            sends: self.counts.sends,
            retries: self.counts.retries,
            throttles: self.counts.throttles,
            waiting: self.queue.len(),
            held_by: is_waiting.then_some(WaitReason::Pause).or(wait.map(|wait| wait.reason)),
            room: requests.map(|rate| rate.room(now) as usize).min(),
            in_flight: limits.flights.count() as usize,
            max_in_flight: limits.max_in_flight.map(|most| most as usize),
            learned_rate: None,
            learned_in_flight: None,
            advertised_remaining: None,
            outage_for: None,
            month_count: limits.month.count,
            month_limit: limits.quota.map(|quota| quota.per_month),
            breaker_open_for: breakers.max().map(Duration::from_nanos),
            tokens: policy.budget.map(|budget| {
                self.origins.0.values_mut().for_each(|origin| origin.budget.refill(budget, now));
                let spent = self.origins.0.values().map(|origin| origin.budget.spent());
                (f64::from(budget.retries) - spent.fold(0.0, f64::max)).max(0.0)
            }),
            paused_for: paused.filter(|&left| left > 0).map(Duration::from_nanos),
            keys: 0,
            fleet: None,
        };
        for (_, scope) in self.scopes.iter() {
            scope.tidy(policy, now);
            for hold in &scope.holds {
                usage.outage_for =
                    usage.outage_for.max(hold.outage_for(now).map(Duration::from_nanos));
                tighten(&mut usage.learned_rate, hold.learned().and_then(|it| it.rate));
                tighten(&mut usage.learned_in_flight, hold.cap().map(|cap| cap as usize));
            }
            let share = |counter: &&Counter| counter.left / counter.capacity;
            let counters = scope.advertised.iter().flat_map(|limits| &limits.counters);
            let tightest = counters.min_by(|a, b| share(a).total_cmp(&share(b)));
            tighten(&mut usage.advertised_remaining, tightest.map(|counter| counter.left as u64));

            let holds = (0..scope.holds.len()).map(|index| (Some(index), None));
            let advertised = (0..scope.advertised.len()).map(|index| (None, Some(index)));
            let demand = Demand { cost: 1, ..Demand::default() };
            for (hold, advertised) in advertised.chain(holds) {
                let applying = Applying { hold, advertised };
                let wait = scope.wait(applying, &demand, one, &limits.flights, policy, now);
                usage.held_by = usage.held_by.or(wait.ok().flatten().map(|wait| wait.reason));
            }
        }
        self.outside.iter().for_each(|outside| outside.show(&mut usage, self.now));
        usage
    }
}

fn tighten<T: PartialOrd>(least: &mut Option<T>, other: Option<T>) {
    if least.is_none() || other.is_some() && other < *least {
        *least = other;
    }
}
