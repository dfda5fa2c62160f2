//! A key's figures, for its user to see.

use std::time::Duration;

use super::Key;
use super::lanes::LaneId;
use crate::base::step::WaitReason;
use crate::limits::Load;
use crate::limits::allowance::FleetHealth;
use crate::policy::Settings;
use crate::reply::advertised::Unit;

/// A key's counters and limits at one instant. Where scopes differ, it has the tightest.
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

impl Key {
    pub(crate) fn usage(&mut self, policy: &Settings) -> Usage {
        let now = self.now.tick;
        let ceiling = &mut self.ceiling;
        ceiling.month.turn(self.now.unix);
        let requests = ceiling.rates.iter().filter(|rate| rate.limit.unit == Unit::Requests);
        let breaker = ceiling.breaker.as_ref().and_then(|breaker| breaker.open_for(now));
        let mut usage = Usage {
            sends: self.tally.sends,
            retries: self.tally.retries,
            throttles: self.tally.throttles,
            waiting: self.queue.len(),
            held_by: ceiling.wait(Load::one(1), policy, now).map(|wait| wait.reason),
            room: requests.map(|rate| rate.room(now) as usize).min(),
            in_flight: ceiling.flights.count() as usize,
            max_in_flight: ceiling.max_in_flight.map(|most| most as usize),
            learned_rate: None,
            learned_in_flight: None,
            advertised_remaining: None,
            outage_for: None,
            month_count: ceiling.month.count,
            month_limit: ceiling.quota.map(|quota| quota.per_month),
            tokens: self.budget.as_mut().map(|budget| budget.tokens(now)),
            paused_for: None,
            breaker_open_for: breaker.map(Duration::from_nanos),
            keys: 0,
            fleet: None,
        };
        let mut paused_until = ceiling.pause.until();
        for (id, scope) in self.scopes.iter() {
            scope.advance(policy, now);
            let lesson = scope.learner.lesson().unwrap_or_default();
            let lane = LaneId { scope: id, ignores_outage: false };
            let next = lane.demand(Load::one(1), Load::default());
            let wait = scope.wait(next, &ceiling.flights, policy, now);
            paused_until = paused_until.max(scope.pause.until());
            usage.held_by = usage.held_by.or(wait.map(|wait| wait.reason));
            usage.outage_for =
                usage.outage_for.max(scope.outage.length(now).map(Duration::from_nanos));
            tighten(&mut usage.learned_rate, lesson.rate);
            tighten(&mut usage.learned_in_flight, lesson.cap.map(|cap| cap as usize));
            tighten(&mut usage.advertised_remaining, scope.advertised.least_left());
        }
        usage.paused_for = (paused_until > now).then(|| Duration::from_nanos(paused_until - now));
        self.shared.iter().for_each(|shared| shared.show(&mut usage, now));
        usage
    }
}

fn tighten<T: PartialOrd>(least: &mut Option<T>, other: Option<T>) {
    if least.is_none() || other.is_some() && other < *least {
        *least = other;
    }
}
