//! One API key's state: the checks before every send, and the bookkeeping after every reply.

mod queue;
mod ranked;
pub(crate) mod saved;

use queue::{Age, Place, Queue};

use crate::base::jitter::Jitter;
use crate::base::step::WaitReason;
use crate::base::stop::{Halt, StopReason};
use crate::base::time::{Nanos, Now, Tick};
use crate::decide::Ruling;
use crate::decide::Terms;
use crate::limits::{Breaker, Budget, Generation, Obstacle, Receipt, Standing, Window};
use crate::policy::{Action, Settings};

#[derive(Debug)]
pub(crate) struct Key {
    /// The latest time that any call has passed.
    pub clock: Tick,
    pub standing: Standing,
    pub window: Option<Window>,
    pub queue: Queue,
    pub budget: Option<Budget>,
    pub breaker: Option<Breaker>,
    pub jitter: Jitter,
    pub counters: Counters,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    pub calls: u64,
    pub sends: u64,
    pub retries: u64,
    pub throttles: u64,
}

/// What the key needs to know of a call between its polls.
#[derive(Debug)]
pub(crate) struct Waiter {
    pub place: Place,
    /// The end of the pause that it last met, and the instant that it drew for its return.
    paused: (Tick, Tick),
}

impl Waiter {
    #[inline]
    pub(crate) fn new(start: Tick) -> Self {
        Self { place: Place::new(Age { start, serial: 0 }), paused: (0, 0) }
    }
}

/// The answer to a call that may not be sent now.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Wait(Nanos, WaitReason),
    Stop(Halt),
}

/// A granted send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flight {
    pub receipt: Receipt,
    pub timeout: Nanos,
    pub generation: Generation,
}

impl Key {
    pub(crate) fn new(policy: &Settings, seed: u64) -> Self {
        Self {
            clock: 0,
            standing: Standing::default(),
            window: policy.rate_limits.first().copied().map(Window::new),
            queue: Queue::default(),
            budget: policy.budget.map(Budget::new),
            breaker: policy.breaker.map(Breaker::new),
            jitter: Jitter::new(seed),
            counters: Counters::default(),
        }
    }

    /// Whether a call that ends done would change nothing here.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.budget.as_ref().is_none_or(Budget::is_full)
            && self.breaker.as_ref().is_none_or(Breaker::is_at_rest)
    }

    /// The checks before every send, in their order.
    #[inline(always)]
    pub(crate) fn check(
        &mut self,
        policy: &Settings,
        terms: &Terms,
        waiter: &mut Waiter,
        now: Now,
    ) -> Result<(), Refusal> {
        let obstacle = if now.tick >= terms.deadline {
            Obstacle::Stop(StopReason::Deadline.retry_in(None))
        } else if let Err(obstacle) = self.standing.check(policy, now) {
            obstacle
        } else if now.tick < waiter.paused.1
            && waiter.paused.0 == self.standing.pause.throttle_until
        {
            // The pause is over, but not this call's share of the spread.
            Obstacle::Pause(0)
        } else if let Some(left) =
            self.breaker.as_ref().and_then(|breaker| breaker.open_for(now.tick))
        {
            Obstacle::Stop(StopReason::CircuitOpen.retry_in(left))
        } else {
            match self.turn(waiter, 0, now.tick) {
                0 => return Ok(()),
                wait => Obstacle::Turn(wait),
            }
        };
        Err(self.refuse(policy, terms, waiter, obstacle, now.tick))
    }

    /// Turns an obstacle into a wait, during which the call holds its place, or into a stop.
    #[cold]
    pub(crate) fn refuse(
        &mut self,
        policy: &Settings,
        terms: &Terms,
        waiter: &mut Waiter,
        obstacle: Obstacle,
        now: Tick,
    ) -> Refusal {
        let wait = match obstacle {
            Obstacle::Stop(halt) => Err(halt),
            Obstacle::Pause(left) => self.pause_wait(policy, terms, waiter, left, now),
            // Nothing can wake a sleeper when calls ahead of it leave, so it looks again every span.
            Obstacle::Turn(wait) => fit(terms, wait, now).map(|_| {
                (
                    policy.rate_limits.first().copied().map_or(wait, |limit| limit.span.min(wait)),
                    WaitReason::RateLimit,
                )
            }),
        };
        match wait {
            Ok((delay, reason)) => {
                self.hold(waiter, now.saturating_add(delay));
                Refusal::Wait(delay, reason)
            }
            Err(halt) => {
                self.queue.leave(&mut waiter.place);
                Refusal::Stop(halt)
            }
        }
    }

    /// Keeps the call's place until it is a span overdue.
    pub(crate) fn hold(&mut self, waiter: &mut Waiter, due: Tick) {
        if let Some(window) = &self.window {
            self.queue.hold(&mut waiter.place, due.saturating_add(window.limit.span));
        }
    }

    fn pause_wait(
        &mut self,
        policy: &Settings,
        terms: &Terms,
        waiter: &mut Waiter,
        left: Nanos,
        now: Tick,
    ) -> Result<(Nanos, WaitReason), Halt> {
        let ends = now.saturating_add(left);
        let (met, returns) = waiter.paused;
        if met != ends && left > 0 || returns <= now {
            let room = fit(terms, self.turn(waiter, left, now), now)?;
            let most = policy.spread(left).min(policy.max_wait).min(room);
            waiter.paused = (ends, now.saturating_add(self.jitter.between(left, most)));
        }
        Ok((waiter.paused.1 - now, WaitReason::Pause))
    }

    /// How long until the call's place lets it go, if nothing is sent for the first `paused` of that.
    #[inline(always)]
    fn turn(&mut self, waiter: &Waiter, paused: Nanos, now: Tick) -> Nanos {
        let Some(window) = &self.window else { return paused };
        let ahead = self.queue.ahead_of(&waiter.place, now);
        paused.saturating_add(window.turn(ahead, now.saturating_add(paused)))
    }

    /// Records a send that [`check`](Self::check) has just allowed.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        waiter: &mut Waiter,
        attempt: u32,
        timeout: Nanos,
        now: Now,
    ) -> Flight {
        self.queue.leave(&mut waiter.place);
        if let Some(window) = &mut self.window {
            window.send(now.tick);
        }
        self.counters.sends += 1;
        self.counters.retries += u64::from(attempt > 1);
        let generation = self.breaker.as_mut().map(|breaker| breaker.send(timeout, now.tick));
        Flight {
            receipt: self.standing.send(now),
            timeout,
            generation: generation.unwrap_or_default(),
        }
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, flight: &Flight, ruling: &Ruling, took_token: bool, now: Now) {
        self.counters.throttles += u64::from(ruling.action == Action::Throttle);
        self.standing.settle(flight.receipt, ruling, now);
        if let Some(breaker) = &mut self.breaker {
            breaker.settle(flight.generation, ruling.action, now.tick);
        }
        if let (Some(budget), Action::Done) = (&mut self.budget, ruling.action) {
            budget.reward(took_token);
        }
    }
}

/// The room that the deadline leaves for waiting, or the stop if `wait` does not fit in it.
fn fit(terms: &Terms, wait: Nanos, now: Tick) -> Result<Nanos, Halt> {
    terms.room_for(wait, now).ok_or(StopReason::Deadline.retry_in(wait))
}
