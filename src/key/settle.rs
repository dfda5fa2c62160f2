//! After every attempt: what its reply changes in the key.

use super::outside::Event;
use super::settlement::Settlement;
use super::ticket::{Permit, Ticket, Token};
use super::{Key, pause_ids};
use crate::base::failure::Failure;
use crate::base::stop::{Cause, StopReason};
use crate::base::time::Nanos;
use crate::decide::{Demand, Feedback, Outcome};
use crate::policy::{Action, Settings};

impl Key {
    #[inline(always)]
    pub(crate) fn settle(&mut self, ticket: &Ticket, send: &Settlement<'_>, policy: &Settings) {
        let Settlement { permit, demand, ref feedback, .. } = *send;
        let (sent, now) = (permit.sent.tick, self.now.tick);
        match feedback.failure {
            Some(failure) if failure.abandons_work() => {
                self.keep_while_at_work(permit, demand, policy)
            }
            _ => self.free_slot(permit.slot, demand.into()),
        }
        if matches!(feedback.failure, Some(Failure::NotSent | Failure::Permanent)) {
            self.limits.month.take_back(permit.sent.unix);
        }
        let took_token = ticket.token == Token::Taken;
        self.origins.settle(demand.origin, sent, feedback, took_token, policy, now);
        self.tell_outside(Event::Settled { demand, sent: permit.sent, feedback });
        match (feedback.action, feedback.hint) {
            (Action::Done, _) => self.succeed(permit, demand),
            (Action::Throttle | Action::Quota, Some(length)) => self.pause(send, length, policy),
            _ => {}
        }
        self.counts.throttles += u64::from(feedback.action == Action::Throttle);
        self.scopes.get(demand.scope).learn(send, policy, now);
        self.reconsider(policy);
    }

    #[inline(always)]
    fn succeed(&mut self, permit: &Permit, demand: &Demand) {
        self.limits.flights.note_success(self.now.tick - permit.sent.tick);
        if !self.pauses.is_empty() {
            for id in pause_ids(demand) {
                self.pauses.get_mut(&id).into_iter().for_each(|it| it.succeed(permit.sent.tick));
            }
        }
    }

    /// Pauses the calls that a hint of this `length` is about.
    fn pause(&mut self, send: &Settlement<'_>, length: Nanos, policy: &Settings) {
        let Feedback { action, whole_key, .. } = send.feedback;
        let [key, scope, route, path] = pause_ids(send.demand);
        let is_quota = action == Action::Quota;
        let names_other = send.demand.path.is_known()
            && self.scopes.get(scope).names_other_counter(send.advertised);
        let id = if whole_key {
            key
        } else if names_other && !is_quota {
            route
        } else if is_quota || !send.is_by_route(policy) {
            scope
        } else if length > policy.max_wait {
            path
        } else {
            // The hint may be for this call alone. If others are refused too, a hold will cover them.
            return;
        };
        let pause = self.pauses.entry(id).or_default();
        pause.extend(length, is_quota, self.now.tick);
        if let Some(outside) = &self.outside {
            outside.record(Event::Paused(id, pause), self.now);
        }
    }

    /// Takes from the budget for a retry after this `outcome`, if it can. Where a hold may slow the retry
    /// down, or other calls may refill the budget, that is left until it is sent.
    pub(crate) fn reserve_retry(
        &mut self,
        ticket: &mut Ticket,
        demand: &Demand,
        outcome: Outcome,
        policy: &Settings,
    ) -> bool {
        let is_held =
            !matches!(outcome, Outcome::Accepted | Outcome::Unknown) && self.is_held(demand);
        ticket.token = match outcome {
            Outcome::Refused => Token::None,
            _ if is_held => Token::Owed,
            _ if self.origins.take_token(demand.origin, 0, policy, self.now.tick) => Token::Taken,
            _ if self.scopes.get(demand.scope).record.in_flight > 0 => Token::Owed,
            _ => return false,
        };
        true
    }

    pub(super) fn pay_for_retry(
        &mut self,
        ticket: &mut Ticket,
        demand: &Demand,
        policy: &Settings,
    ) -> Result<(), Cause> {
        let in_flight = self.scopes.get(demand.scope).record.in_flight;
        ticket.token = match self.is_held(demand) {
            true => Token::None,
            _ if self.origins.take_token(demand.origin, in_flight, policy, self.now.tick) => {
                Token::Taken
            }
            _ => return Err(StopReason::BudgetExhausted.retry_in(0).held_by(ticket.held_by())),
        };
        Ok(())
    }

    fn is_held(&mut self, demand: &Demand) -> bool {
        let scope = self.scopes.get(demand.scope);
        scope.applying(&demand.path).hold.is_some_and(|index| !scope.holds[index].has_given_up())
    }

    /// Takes the end of a send whose reply will never be heard.
    pub(crate) fn abandon(&mut self, permit: &Permit, demand: &Demand, policy: &Settings) {
        self.keep_while_at_work(permit, demand, policy);
        if let Some(origin) = self.origins.get(demand.origin) {
            origin.breaker.abandon(permit.sent.tick);
        }
        self.scopes.get(demand.scope).lose(permit, &demand.path, policy, self.now.tick);
        self.reconsider(policy);
    }

    fn keep_while_at_work(&mut self, permit: &Permit, demand: &Demand, policy: &Settings) {
        match policy.server_time_left(permit.sent, self.now) {
            Some(left @ 1..) => {
                self.limits.flights.keep_until(permit.slot, self.now.tick.saturating_add(left));
                self.queue.open_scope(demand.scope);
            }
            _ => self.free_slot(permit.slot, demand.into()),
        }
    }
}
