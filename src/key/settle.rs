//! After every attempt: what its reply teaches the key.

use super::Key;
use super::ticket::{Permit, Ticket, Token};
use crate::base::failure::Failure;
use crate::base::time::Nanos;
use crate::decide::{Feedback, Signal, Terms};
use crate::learn::Refusal;
use crate::limits::{Answered, Load};
use crate::policy::{Settings, Strain};
use crate::reply::advertised::{Advertised, Unit};

impl Key {
    /// Takes what came of a send. If the call `retries`, this is false when the budget forbids that.
    pub(crate) fn settle(
        &mut self,
        ticket: &mut Ticket,
        permit: &Permit,
        terms: &Terms,
        (feedback, advertised): (Feedback, &[Advertised]),
        retries: bool,
        policy: &Settings,
    ) -> bool {
        let Feedback { signal, failure, hint, .. } = feedback;
        let (now, sent) = (self.now.tick, permit.sent.tick);
        if failure.is_some_and(Failure::abandons_work) {
            self.keep_while_at_work(permit, terms.scope, policy);
        } else {
            self.free(permit.slot, terms.scope);
        }
        if failure == Some(Failure::NotSent) {
            self.ceiling.month.take_back(permit.sent.unix);
        }
        self.shared.iter_mut().for_each(|it| it.settle(permit, terms.scope, feedback, self.now));
        if let Some(breaker) = &mut self.ceiling.breaker {
            breaker.settle(permit.generation, matches!(signal, Signal::Failed(_)), now);
        }

        let scope = self.scopes.get(terms.scope);
        let hint_if_refused = hint.filter(|_| signal == Signal::Throttled);
        let send = Answered {
            sent,
            total: permit.total,
            own: Load::one(terms.cost),
            hint: hint_if_refused,
        };
        scope.advertised.hear(advertised, send, signal == Signal::Throttled, now);

        let refusal = Refusal {
            stamp: permit.stamp,
            call: ticket.id,
            sent,
            hint,
            told_cap: told_cap(advertised),
        };
        let is_broke =
            retries && self.budget.as_mut().is_some_and(|budget| budget.tokens(now) < 1.0);
        let is_shed = signal == Signal::Failed(Some(Strain::Down))
            && failure.is_none()
            && policy.learn.is_some()
            && scope.learner.sheds(
                refusal,
                ticket.sends > 1,
                scope.outage.length(now).is_some(),
                is_broke,
                policy.max_wait,
                now,
            );
        let is_outage = !is_shed && self.judge_health(refusal, feedback, terms.scope, policy);
        let is_free = match signal {
            Signal::Throttled => {
                self.tally.throttles += 1;
                let is_excused = !permit.was_foreseen && is_spent(advertised, send.own);
                self.take_refusal(
                    ticket,
                    refusal,
                    is_excused,
                    (terms.scope, feedback.whole_key),
                    policy,
                );
                true
            }
            _ if is_shed => {
                let refusal =
                    Refusal { hint: hint.map(|hint| hint.min(policy.max_wait)), ..refusal };
                self.take_refusal(ticket, refusal, false, (terms.scope, false), policy);
                true
            }
            Signal::Failed(Some(strain)) => {
                let learner = &mut self.scopes.get(terms.scope).learner;
                learner.excuse();
                strain == Strain::Swamped
                    && policy.learn.is_some()
                    && learner.swamp(permit.stamp, now - sent, now)
            }
            Signal::Failed(None) | Signal::Rejected | Signal::Done => {
                self.take_answer(ticket, permit, feedback, terms.scope);
                false
            }
            Signal::QuotaSpent => {
                if let Some(length) = hint {
                    self.ceiling.pause.spend_quota(length, now);
                }
                false
            }
        };
        self.dispatch_and_watch(policy);
        ticket.token = if is_outage { Token::Owed } else { Token::None };
        !retries || is_outage || is_free || self.take_token(ticket)
    }

    /// Takes the end of a send whose reply will never be heard.
    pub(crate) fn abandon(&mut self, permit: &Permit, scope: u64, policy: &Settings) {
        self.keep_while_at_work(permit, scope, policy);
        if let Some(breaker) = &mut self.ceiling.breaker {
            breaker.abandon(permit.generation);
        }
        self.scopes.get(scope).outage.lose(permit.sent.tick, policy, self.now.tick);
        self.dispatch_and_watch(policy);
    }

    pub(super) fn take_token(&mut self, ticket: &mut Ticket) -> bool {
        let Some(budget) = &mut self.budget else { return true };
        let is_taken = budget.take(self.now.tick);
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

    /// Tells the scope's outage of a reply. True if it is a failure that the outage accounts for.
    fn judge_health(
        &mut self,
        send: Refusal,
        feedback: Feedback,
        scope: u64,
        policy: &Settings,
    ) -> bool {
        // A breaker is there to fail fast.
        if policy.outage.is_none() || policy.breaker.is_some() {
            return false;
        }
        let (scope, now) = (self.scopes.get(scope), self.now.tick);
        if let Signal::Failed(Some(_)) = feedback.signal {
            scope.outage.fail(send.call, send.sent, send.hint.unwrap_or(0), policy, now);
        } else if feedback.failure.is_some() {
            scope.outage.lose(send.sent, policy, now);
        } else if scope.outage.answer(send.sent, now) {
            scope.learner.outage_ended();
        }
        matches!(feedback.signal, Signal::Failed(Some(_))) && scope.outage.is_felt(now)
    }

    fn take_answer(&mut self, ticket: &Ticket, permit: &Permit, feedback: Feedback, scope: u64) {
        let (scope, now) = (self.scopes.get(scope), self.now.tick);
        let success = (feedback.signal == Signal::Done).then_some(now - permit.sent.tick);
        if feedback.failure.is_none() && scope.learner.answer(permit.stamp, now) {
            scope.pacer.hasten(permit.sent.tick.saturating_add(scope.learner.gap().unwrap_or(0)));
        }
        let Some(took) = success else { return };
        self.ceiling.flights.note_success(took);
        scope.learner.succeed(took, ticket.sends > 1);
        self.ceiling.pause.probe_done(permit.probes[0]);
        scope.pause.probe_done(permit.probes[1]);
        if let Some(budget) = &mut self.budget {
            budget.reward(ticket.token == Token::Taken);
        }
    }

    fn take_refusal(
        &mut self,
        ticket: &mut Ticket,
        refusal: Refusal,
        is_excused: bool,
        (id, whole_key): (u64, bool),
        policy: &Settings,
    ) {
        let (scope, now) = (self.scopes.get(id), self.now.tick);
        // The pause grows with the key's refused probes, and not with one unlucky call's attempts.
        let (refusals, least) = if policy.learn.is_none() || is_excused {
            scope.learner.excuse();
            (ticket.sends, 0)
        } else {
            // A call that is refused again, after the server has taken others, is at fault itself.
            let is_its_own = ticket.closed_server && !scope.learner.was_probe(refusal.stamp);
            let closed = if is_its_own {
                scope.learner.excuse();
                None
            } else {
                scope.learner.refuse(refusal, now)
            };
            ticket.closed_server |= closed.is_some_and(|closed| closed.is_first);
            match closed {
                Some(closed) => (closed.refused_probes.saturating_add(1), closed.pause),
                None if refusal.hint.is_some() => (1, 0),
                None => return,
            }
        };
        let length = pause_length(refusal.hint, refusals, least, policy);
        // A call with no scope may have gone anywhere.
        let pause = if whole_key || id == 0 { &mut self.ceiling.pause } else { &mut scope.pause };
        pause.throttle(length, now);
    }
}

fn pause_length(hint: Option<Nanos>, refusals: u32, least: Nanos, policy: &Settings) -> Nanos {
    let backoff = policy.backoff.least(policy.backoff.before_retry(refusals));
    // Once that passes `max_wait`, the calls stop. So a key that refuses for ever holds none for ever.
    backoff.max(hint.unwrap_or(0)).max(least.min(policy.max_wait.saturating_mul(2)))
}

fn told_cap(advertised: &[Advertised]) -> Option<u32> {
    let caps = advertised.iter().filter(|advert| advert.unit == Unit::InFlight);
    caps.filter_map(|advert| advert.limit).map(|limit| limit as u32).min()
}

/// Whether a limit that the reply advertises had no room for the send.
fn is_spent(advertised: &[Advertised], own: Load) -> bool {
    advertised.iter().filter(|advert| advert.unit != Unit::InFlight).any(|advert| {
        advert.remaining.is_some_and(|left| left < own.counted_in(advert.unit) as f64)
            && advert.reset.or(advert.window).is_some()
    })
}
