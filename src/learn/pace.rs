//! The pace: set a little under what the server was seen to take, and raised while it binds.

use super::starts::Sample;
use crate::base::time::{Nanos, SECOND, Tick, seconds};

/// The share of the measured rate at which the pace starts.
const HEADROOM: f64 = 0.95;
/// The share of a rate that may be too high, up to which the pace climbs quickly.
const CLIMB_TO: f64 = 0.9;
/// The least and the most by which a climb raises the pace: for each send, and in the time that a
/// refusal takes to come back.
const CLIMB_STEP: f64 = 0.03;
const CLIMB_PER_TRIP: f64 = 0.3;
/// A climb may be refused far above the limit, which is no more than this times the climb's mean rate.
const OVERSHOOT: f64 = 1.3;
/// A round of probing has at most this many sends.
const ROUND: f64 = 60.0;
/// After *r* rounds with no refusal, the pace has grown by e^(PROBING × r⁴).
const PROBING: f64 = 0.008;
/// Two measurements that differ by less than this share agree.
const AGREEMENT: f64 = 0.1;
const SLOWEST: f64 = 1.0 / 600.0;
const FASTEST: f64 = 1e9;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// Sends a second.
    pub rate: f64,
    pub measured: f64,
    /// Below this the pace climbs, though not before `climbs_from`. Above it, it probes.
    top: f64,
    climbs_from: Tick,
    /// The sends that the measurement rests on, and those that have bound since.
    evidence: f64,
    /// A round of probing takes this many sends, and this long.
    round: (f64, Nanos),
    rounds: f64,
    raised: Tick,
}

/// What is known when a server takes sends again.
#[derive(Clone, Copy)]
pub(super) struct Reopening {
    pub at: Tick,
    /// Up to the reopening. `None` if the server has accepted nothing.
    pub sample: Option<Sample>,
    /// How long the server counts over, if it counts in windows.
    pub horizon: Nanos,
    /// How long it may have been open before the client knew.
    pub slack: Nanos,
    /// How long a refusal takes to come back.
    pub trip: Nanos,
}

impl Pace {
    /// A pace that was learned elsewhere, or earlier.
    pub(super) fn given(rate: f64, now: Tick) -> Self {
        let rate = rate.clamp(SLOWEST, FASTEST);
        let round = (ROUND / 4.0, SECOND);
        Self {
            rate,
            measured: rate,
            top: 0.0,
            climbs_from: now,
            evidence: ROUND,
            round,
            rounds: 0.0,
            raised: now,
        }
    }

    /// The pace after a refusal that came under the pace `before`, if there was one.
    pub(super) fn measured(before: Option<Self>, reopening: Reopening) -> Self {
        let Reopening { at, sample, horizon, slack, trip } = reopening;
        // With nothing to go by, start as if one send had just been taken.
        let guess = before
            .map_or(seconds(trip.saturating_mul(2).max(SECOND / 4)), |before| 2.0 / before.rate);
        let sample = sample.unwrap_or(Sample { accepted: 1.0, seconds: guess });
        let rate = before.map_or(sample.rate(), |before| {
            let least = if sample.accepted < 5.0 { before.rate * 0.6 } else { 0.0 };
            sample.rate().clamp(least, before.rate)
        });

        let at_most = sample.accepted / (sample.seconds - seconds(slack)).max(0.0);
        let (top, climbs_from) = match before {
            // Others may have used the allowance before, so a first measurement is only a floor.
            None => (f64::INFINITY, at.saturating_add(horizon)),
            Some(_) if horizon > 0 => (CLIMB_TO * at_most, at),
            // A climb that ends as the last one did has found the rate. A bucket only hid it.
            Some(before)
                if before.rate <= before.top
                    && (rate / before.measured - 1.0).abs() < AGREEMENT =>
            {
                (0.0, at)
            }
            // A small bucket overflows in a pause, and then the measurement is too low.
            Some(before) => (CLIMB_TO * before.rate.min(OVERSHOOT * at_most), at),
        };
        Self {
            rate: (HEADROOM * rate).clamp(SLOWEST, FASTEST),
            measured: rate,
            top,
            climbs_from,
            evidence: sample.accepted,
            round: (
                sample.accepted.clamp(ROUND / 6.0, ROUND),
                horizon.saturating_add(slack).max(trip.max(slack.min(SECOND)).saturating_mul(4)),
            ),
            rounds: 0.0,
            raised: at,
        }
    }

    /// An outage, or a window that refuses like one: either way a little slower will do.
    pub(super) fn after_outage(self, now: Tick) -> Self {
        Self { top: CLIMB_TO * self.rate, round: self.round, ..Self::given(0.7 * self.rate, now) }
    }

    pub(super) fn gap(&self) -> Nanos {
        (SECOND as f64 / self.rate) as Nanos
    }

    /// Whether it rests on a first measurement that it is about to pass, or has passed its own.
    pub(super) fn is_venturing(&self) -> bool {
        self.rate > self.measured || self.top.is_infinite() && self.raised >= self.climbs_from
    }

    /// Lets the pace climb until it no longer binds.
    pub(super) fn loosen(&mut self) {
        self.top = f64::INFINITY;
    }

    /// Takes a send that waited for this pace.
    pub(super) fn raise(&mut self, trip: Nanos, now: Tick) {
        let elapsed = (now - self.raised) as f64;
        self.evidence += 1.0;
        self.raised = now;
        let raised = if self.rate < self.top && now >= self.climbs_from {
            let step = CLIMB_STEP.max(1.5 / (self.evidence + 3.0));
            let step = step.min(CLIMB_PER_TRIP * elapsed / trip.max(1) as f64);
            self.top.min(self.rate * (1.0 + step))
        } else {
            let progress = (1.0 / self.round.0).min(elapsed / self.round.1.max(1) as f64);
            self.rounds += progress;
            let slope = (4.0 * PROBING * self.rounds.powi(3)).min(CLIMB_STEP * ROUND);
            self.rate * (1.0 + slope * progress)
        };
        self.rate = raised.min(FASTEST);
    }
}
