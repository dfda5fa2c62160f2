//! After every attempt: what its reply changes in the key.

use super::Key;
use super::lesson::{RetryCost, Settlement};
use super::ticket::{Permit, Ticket, Token};
use crate::base::failure::Failure;
use crate::decide::{Feedback, Signal};
use crate::policy::Settings;

impl Key {
    /// Takes what came of a send. False if the call wants a retry, and the budget forbids it.
    #[inline(always)]
    pub(crate) fn settle(
        &mut self,
        ticket: &mut Ticket,
        send: &Settlement<'_>,
        policy: &Settings,
    ) -> bool {
        let Settlement { permit, scope: id, feedback, wants_retry, .. } = *send;
        let Feedback { signal, failure, hint, whole_key } = feedback;
        let now = self.now.tick;
        if failure.is_some_and(Failure::abandons_work) {
            self.keep_while_at_work(permit, id, policy);
        } else {
            self.free(permit.slot, id);
        }
        self.shared.iter_mut().for_each(|it| it.settle(permit, id, feedback, self.now));
        let (ceiling, scope) = (&mut self.ceiling, self.scopes.get(id));
        if let Some(breaker) = &mut ceiling.breaker {
            breaker.settle(permit.generation, matches!(signal, Signal::Failed(_)), now);
        }
        match signal {
            Signal::Done => {
                ceiling.flights.note_success(now - permit.sent.tick);
                ceiling.pause.probe_done(permit.probes[0]);
                scope.pause.probe_done(permit.probes[1]);
                self.budget.iter_mut().for_each(|it| it.reward(ticket.token == Token::Taken));
            }
            Signal::Throttled => self.tally.throttles += 1,
            _ if failure == Some(Failure::NotSent) => ceiling.month.take_back(permit.sent.unix),
            _ => {}
        }

        let (throttle, retry) = scope.learn(ticket, send, policy, now);
        // A call with no scope may have gone anywhere.
        let pause = if whole_key || id == 0 { &mut ceiling.pause } else { &mut scope.pause };
        if let Some(length) = throttle {
            pause.throttle(length, now);
        }
        if let (Signal::QuotaSpent, Some(length)) = (signal, hint) {
            pause.spend_quota(length, now);
        }
        self.dispatch_and_watch(policy);
        ticket.token = if retry == RetryCost::Owed { Token::Owed } else { Token::None };
        !wants_retry || retry != RetryCost::Token || self.take_token(ticket)
    }

    /// Takes the end of a send whose reply will never be heard.
    pub(crate) fn abandon(&mut self, permit: &Permit, scope: u64, policy: &Settings) {
        self.keep_while_at_work(permit, scope, policy);
        if let Some(breaker) = &mut self.ceiling.breaker {
            breaker.abandon(permit.generation);
        }
        self.scopes.get(scope).outage.lose(permit.sent.tick, policy, self.now.tick);
        self.dispatch_undated(policy);
    }

    pub(super) fn take_token(&mut self, ticket: &mut Ticket) -> bool {
        let is_taken = self.budget.as_mut().is_none_or(|budget| budget.take(self.now.tick));
        ticket.token = if is_taken { Token::Taken } else { Token::None };
        is_taken
    }

    fn keep_while_at_work(&mut self, permit: &Permit, scope: u64, policy: &Settings) {
        match policy.server_time_left(permit.sent, self.now) {
            Some(left @ 1..) => {
                self.ceiling.flights.keep_until(permit.slot, self.now.tick.saturating_add(left));
                self.queue.open_scope(scope);
            }
            _ => self.free(permit.slot, scope),
        }
    }
}
