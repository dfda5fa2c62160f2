//! The breaker, which stops calls for a while after failures in a row.

use crate::base::time::{Nanos, Tick};
use crate::policy::BreakerSettings;

/// Counts the breaker's openings and trials. Only replies to sends of the present one count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Generation(u32);

#[derive(Clone, Debug)]
pub(crate) struct Breaker {
    settings: BreakerSettings,
    state: State,
    generation: Generation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Closed {
        failures: u32,
    },
    Open {
        until: Tick,
    },
    /// One send is out. Its timeout bounds the trial, so a forgotten call can't hold the breaker.
    Trial {
        until: Tick,
    },
}

impl Breaker {
    pub(crate) fn new(settings: BreakerSettings) -> Self {
        Self { settings, state: State::Closed { failures: 0 }, generation: Generation::default() }
    }

    /// How long it will stop calls, if it does.
    pub(crate) fn open_for(&self, now: Tick) -> Option<Nanos> {
        match self.state {
            State::Open { until } | State::Trial { until } if until > now => Some(until - now),
            _ => None,
        }
    }

    /// Records a send that [`open_for`](Self::open_for) has just allowed.
    pub(crate) fn send(&mut self, timeout: Nanos, now: Tick) -> Generation {
        if !matches!(self.state, State::Closed { .. }) {
            self.begin(State::Trial { until: now.saturating_add(timeout) });
        }
        self.generation
    }

    pub(crate) fn settle(&mut self, sent_in: Generation, failed: bool, now: Tick) {
        if sent_in != self.generation {
            return;
        }
        match self.state {
            _ if !failed => self.state = State::Closed { failures: 0 },
            State::Closed { failures } if failures + 1 < self.settings.failures => {
                self.state = State::Closed { failures: failures + 1 };
            }
            _ => self.begin(State::Open { until: now.saturating_add(self.settings.open) }),
        }
    }

    /// Lets the next call through, if the send that will get no reply was the trial.
    pub(crate) fn abandon(&mut self, sent_in: Generation) {
        if sent_in == self.generation && matches!(self.state, State::Trial { .. }) {
            self.state = State::Open { until: 0 };
        }
    }

    fn begin(&mut self, state: State) {
        self.state = state;
        self.generation.0 = self.generation.0.wrapping_add(1);
    }
}
