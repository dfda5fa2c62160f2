//! A send and its reply, as the key and its scope read them.

use super::ticket::Permit;
use crate::decide::{Demand, Feedback, Outcome};
use crate::learn::Refusal;
use crate::policy::Settings;
use crate::reply::advertised::{Advertised, Unit};

#[derive(Clone, Copy)]
pub(crate) struct Settlement<'a> {
    pub permit: &'a Permit,
    pub demand: &'a Demand,
    pub feedback: Feedback,
    pub advertised: &'a [Advertised],
}

impl Settlement<'_> {
    /// Whether its trouble may be that of its route alone.
    pub(super) fn is_by_route(&self, policy: &Settings) -> bool {
        policy.by_route && self.demand.path.is_known()
    }

    /// `None` if the policy infers nothing from such a reply.
    pub(super) fn refusal(&self, policy: &Settings) -> Option<Refusal> {
        let Feedback { outcome, hint, failure, .. } = self.feedback;
        // A breaker is there to fail fast.
        let holds_outages = policy.outage.is_some() && policy.breaker.is_none();
        let outcome = match outcome {
            Outcome::Refused => policy.learn.map(|_| outcome)?,
            _ if !holds_outages => return None,
            Outcome::Overloaded if policy.learn.is_some() => outcome,
            _ => Outcome::Down,
        };
        let is_refused = outcome == Outcome::Refused;
        let caps = self.advertised.iter().filter(|it| is_refused && it.unit == Unit::InFlight);
        Some(Refusal {
            outcome,
            send: self.permit.receipt.stamp,
            sent: self.permit.sent.tick,
            path: self.demand.path,
            is_response: failure.is_none(),
            // An outage is not to be prolonged by a hint that no call would wait out.
            hint: hint.map(|hint| if is_refused { hint } else { hint.min(policy.max_wait) }),
            pauses_scope: is_refused && !self.is_by_route(policy),
            is_spent: is_refused && self.advertised.iter().any(|it| it.remaining == Some(0.0)),
            stated_cap: caps.filter_map(|advert| advert.limit).map(|limit| limit as u32).min(),
        })
    }
}
