//! The pace: set a little under what the server was seen to take, and raised while it binds.

use super::meter::Sample;
use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick, seconds};

/// The share of the measured rate at which the pace starts.
const HEADROOM: f64 = 0.95;
/// The share of a rate that may be too high, up to which the pace climbs.
const CLIMB_TO: f64 = 0.9;
/// A climb may be refused far above the limit, which is no more than this times the climb's mean rate.
const OVERSHOOT: f64 = 1.3;
/// A round of creeping has at most this many sends.
const ROUND: f64 = 60.0;
/// After *r* rounds with no refusal, the pace has grown by e^(CREEP × r⁴).
const CREEP: f64 = 0.008;
/// Two measurements that differ by less than this share agree.
const AGREEMENT: f64 = 0.1;
const SLOWEST: f64 = 1.0 / 600.0;
const FASTEST: f64 = 1e9;
/// A send that was late by up to this much doesn't delay the next, so that coarse timers can keep
/// up a fast pace.
const CATCH_UP: Nanos = 2 * MILLISECOND;

/// The share by which a climb raises the pace for each send, and the most in one round trip.
const CLIMB: (f64, f64) = (0.03, 0.3);
const STEEP_CLIMB: (f64, f64) = (0.25, 1.0);
/// An unproven pace also climbs by this share in a second, or a slow one would hold a backlog for minutes.
const UNPROVEN_CLIMB: f64 = 0.1;

/// What a pace rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Basis {
    /// Nothing: it only lets a backlog go gradually.
    SlowStart,
    /// One episode, which may have been a bad spell.
    Unproven,
    /// More than one, or the server's own word.
    Proven,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// Sends a second.
    pub rate: f64,
    pub measured: f64,
    pub basis: Basis,
    /// Below this the pace climbs. Above it, it creeps.
    top: f64,
    /// The sends that the measurement rests on, and those that have waited for it since.
    evidence: f64,
    /// A round of creeping takes this many sends, and this long.
    round: (f64, Nanos),
    rounds: f64,
    /// When it was last raised, or may first be.
    raised: Tick,
    /// When the next send may go, after so many that need no turn.
    next: Tick,
    free: u64,
}

/// What is known when a server takes sends again.
#[derive(Clone, Copy)]
pub(super) struct Reopening {
    pub at: Tick,
    /// Up to the reopening. `None` if the server has accepted nothing.
    pub sample: Option<Sample>,
    /// How long the server counts over, if it counts in windows.
    pub window: Nanos,
    /// How long it may have been open before the client knew.
    pub slack: Nanos,
    /// How long a refusal takes to come back.
    pub trip: Nanos,
    /// Its hint said when it would reopen.
    pub is_foretold: bool,
}

impl Pace {
    /// A pace that was learned elsewhere, or earlier.
    pub(super) fn given(rate: f64, now: Tick) -> Self {
        let rate = rate.clamp(SLOWEST, FASTEST);
        Self {
            rate,
            measured: rate,
            basis: Basis::Proven,
            top: 0.0,
            evidence: 1.0,
            round: (ROUND / 4.0, SECOND),
            rounds: 0.0,
            raised: now,
            next: now,
            free: 0,
        }
    }

    /// Lets a backlog go gradually: four sends at once, as many in the next round trip, and then
    /// twice as many in each. It is no slower than the rate that the server is known to have taken.
    pub(super) fn slow_start(known_rate: f64, trip: Nanos, now: Tick) -> Self {
        let rate = known_rate.max(4.0 / seconds(round_trip(trip).min(SECOND / 3)));
        Self { basis: Basis::SlowStart, free: 4, top: f64::INFINITY, ..Self::given(rate, now) }
    }

    /// The pace after a refusal that came under the pace `before`, if there was one.
    pub(super) fn measured(before: Option<Self>, reopening: Reopening) -> Self {
        let Reopening { at, sample, window, slack, trip, is_foretold } = reopening;
        // With nothing to go by, start as if one send had just been taken.
        let guess = before
            .map_or(seconds(trip.saturating_mul(2).max(SECOND / 4)), |before| 2.0 / before.rate);
        let sample = sample.unwrap_or(Sample { accepted: 1.0, seconds: guess });
        let rate = before.map_or(sample.rate(), |before| sample.rate().min(before.rate));

        let at_most = sample.accepted / (sample.seconds - seconds(slack)).max(0.0);
        let top = match before {
            // Others may have used the allowance before, so a first measurement is only a floor.
            None => f64::INFINITY,
            Some(_) if window > 0 => CLIMB_TO * at_most,
            // A climb that ends as the last one did has found the rate. A bucket only hid it.
            Some(before) if before.rate <= before.top && agree(rate, before.measured) => 0.0,
            // A small bucket overflows in a pause, and then the measurement is too low.
            Some(before) => CLIMB_TO * before.rate.min(OVERSHOOT * at_most),
        };
        let basis = if before.is_some() || is_foretold { Basis::Proven } else { Basis::Unproven };
        let round = (
            sample.accepted.clamp(ROUND / 6.0, ROUND),
            window.saturating_add(slack).max(trip.max(slack.min(SECOND)).saturating_mul(4)),
        );
        let (measured, evidence) = (rate, sample.accepted);
        let start = Self::given(HEADROOM * rate, at);
        Self { measured, basis, top, evidence, round, ..start }
    }

    /// Whether it has passed the measured rate, or is about to.
    pub(super) fn is_above_measured(&self) -> bool {
        self.rate > self.measured || self.top.is_infinite() && self.next >= self.raised
    }

    /// Lets the pace climb until it no longer binds.
    pub(super) fn loosen(&mut self) {
        (self.top, self.raised) = (f64::INFINITY, self.raised.min(self.next));
    }

    /// Puts off the climb for so many sends.
    pub(super) fn keep_for(&mut self, sends: u64) {
        self.raised = self.raised.max(self.next + sends * self.gap());
    }

    pub(super) fn gap(&self) -> Nanos {
        (SECOND as f64 / self.rate) as Nanos
    }

    /// How long until the last of so many sends can go.
    pub(super) fn wait(&self, sends: u64, now: Tick) -> Nanos {
        let Some(gaps) = sends.checked_sub(self.free + 1) else { return 0 };
        let first = self.next.max(now - CATCH_UP);
        first.saturating_add(self.gap().saturating_mul(gaps)).saturating_sub(now)
    }

    /// Takes a send, and says whether the pace held it back. Calls that have not `waited` may use the
    /// turns that went unused, up to as many as the server has been seen to take.
    pub(super) fn take(&mut self, waited: bool, trip: Nanos, now: Tick) -> bool {
        if self.free > 0 {
            self.free -= 1;
            return waited;
        }
        let binds = waited && now.saturating_sub(self.next) <= self.gap() / 2 + 5 * CATCH_UP;
        if binds && now >= self.raised {
            self.raise(trip, now);
        }
        let unused = if waited { 0 } else { self.gap() * self.evidence.min(ROUND) as u64 };
        self.next = self.next.max(now - unused.max(CATCH_UP)).saturating_add(self.gap());
        binds
    }

    fn raise(&mut self, trip: Nanos, now: Tick) {
        let elapsed = (now - self.raised) as f64;
        self.evidence += 1.0;
        self.raised = now;
        let raised = if self.rate < self.top {
            let ((per_send, per_trip), trip) = match self.basis {
                Basis::SlowStart => (STEEP_CLIMB, trip.min(SECOND / 3)),
                Basis::Unproven => {
                    let per_send = UNPROVEN_CLIMB * elapsed / SECOND as f64;
                    ((per_send.clamp(CLIMB.0, STEEP_CLIMB.0), CLIMB.1), trip)
                }
                Basis::Proven => (CLIMB, trip),
            };
            let step = per_send.max(1.5 / (self.evidence + 3.0));
            let step = step.min(per_trip * elapsed / round_trip(trip) as f64);
            self.top.min(self.rate * (1.0 + step))
        } else {
            let progress = (1.0 / self.round.0).min(elapsed / self.round.1.max(1) as f64);
            self.rounds += progress;
            let slope = (4.0 * CREEP * self.rounds.powi(3)).min(CLIMB.0 * ROUND);
            self.rate * (1.0 + slope * progress)
        };
        self.rate = raised.min(FASTEST);
    }
}

fn agree(rate: f64, other: f64) -> bool {
    (rate / other - 1.0).abs() < AGREEMENT
}

/// Timers are too coarse for a shorter one to count.
fn round_trip(trip: Nanos) -> Nanos {
    trip.max(5 * CATCH_UP)
}
