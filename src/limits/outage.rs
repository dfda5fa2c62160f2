//! Holds calls while the whole server seems to be down, and probes it with one at a time.

use super::Wait;
use crate::base::step::WaitReason;
use crate::base::time::{NEVER, Nanos, SECOND, Tick};
use crate::policy::Settings;

/// So many failures must come in a row, from at least three calls.
const SEVERAL: u32 = 5;
/// Where failures never cease, as with one bad route, each false alarm asks for a run this many
/// times longer, up to `LONGEST_RUN`.
const WARINESS: u32 = 3;
const LONGEST_RUN: u32 = 96;
/// Failures that lie further apart have nothing to do with each other.
const QUIET: Nanos = 60 * SECOND;
/// After an outage, the calls that each answer lets go double in this time, until all are let go.
const DOUBLING: Nanos = SECOND / 3;
const RELEASE: Nanos = 18 * DOUBLING;

#[derive(Clone, Debug, Default)]
pub(crate) struct Outage {
    state: State,
    last_failure: Tick,
    /// The failures since the last answer, and the first three calls that they came from.
    run: u32,
    calls: [u32; 3],
    false_alarms: u32,
    /// The length of all outages that have ended.
    past: Nanos,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Up,
    Down {
        since: Tick,
        next_probe: Tick,
        probes: u32,
        /// When the probe that is out was sent, and when it times out.
        probe: Option<(Tick, Tick)>,
    },
    /// Each answer lets a few more calls go, and so does time.
    Recovering { since: Tick, sent: u64, answers: u64 },
}

impl Outage {
    pub(crate) fn is_calm(&self) -> bool {
        matches!(self.state, State::Up)
    }

    /// How long the present outage has lasted.
    pub(crate) fn length(&self, now: Tick) -> Option<Nanos> {
        match self.state {
            State::Down { since, .. } => Some(now - since),
            _ => None,
        }
    }

    /// Whether the server is down, or calls are still being let go after that.
    pub(crate) fn is_felt(&self, now: Tick) -> bool {
        match self.state {
            State::Up => false,
            State::Down { .. } => true,
            State::Recovering { since, .. } => now - since < RELEASE,
        }
    }

    /// A clock that runs only during outages.
    pub(crate) fn clock(&self, now: Tick) -> Nanos {
        self.past + self.length(now).unwrap_or(0)
    }

    /// How many probes there have been, if the next send would be one.
    pub(crate) fn probes(&self) -> Option<u32> {
        match self.state {
            State::Down { probes, .. } => Some(probes),
            _ => None,
        }
    }

    /// Forgets an outage that nobody has asked about for a long time.
    pub(crate) fn forget_if_stale(&mut self, now: Tick) {
        if let State::Down { next_probe, probe, .. } = self.state
            && now.saturating_sub(probe.map_or(next_probe, |(_, ends)| ends)) > QUIET
        {
            *self = Self { past: self.clock(now), ..Self::default() };
        }
    }

    pub(crate) fn wait(&self, sends: u64, now: Tick) -> Option<Wait> {
        match self.state {
            State::Up => None,
            State::Down { since, next_probe, probe, .. } => {
                // For want of better, the next probe will end it.
                let expected = ((now - since) / 4).clamp(SECOND / 4, QUIET / 2);
                match probe.filter(|&(_, ends)| now < ends) {
                    Some((_, ends)) => Wait::for_reply(expected, ends - now, WaitReason::Outage),
                    None if sends > 1 => Wait::for_reply(expected, NEVER, WaitReason::Outage),
                    None => Wait::about(next_probe.saturating_sub(now), WaitReason::Outage),
                }
            }
            State::Recovering { since, sent, answers } => {
                let elapsed = Some(now - since).filter(|&elapsed| elapsed < RELEASE)?;
                let allowed = answers.saturating_mul(4 << (elapsed / DOUBLING));
                Wait::about(DOUBLING - elapsed % DOUBLING, WaitReason::Outage)
                    .filter(|_| sent + sends > allowed)
            }
        }
    }

    /// Records a send that [`wait`](Self::wait) has allowed.
    pub(crate) fn send(&mut self, timeout: Nanos, now: Tick) {
        match &mut self.state {
            State::Up => {}
            State::Down { probes, probe, .. } => {
                (*probes, *probe) =
                    (probes.wrapping_add(1), Some((now, now.saturating_add(timeout))));
            }
            State::Recovering { sent, .. } => *sent += 1,
        }
    }

    /// Takes a failure that speaks of the whole server.
    pub(crate) fn fail(
        &mut self,
        call: u64,
        sent: Tick,
        hint: Nanos,
        policy: &Settings,
        now: Tick,
    ) {
        if sent.saturating_sub(self.last_failure) > QUIET {
            (self.run, self.false_alarms) = (0, 0);
        }
        self.last_failure = now;
        if self.run == 0 {
            self.calls = [0; 3];
        }
        self.run = self.run.saturating_add(1);
        if let Some(slot) = self.calls.iter_mut().find(|slot| [0, call as u32].contains(slot)) {
            *slot = call as u32;
        }
        let needed = SEVERAL.saturating_mul(WARINESS.saturating_pow(self.false_alarms));
        if self.length(now).is_none() && self.calls[2] != 0 && self.run >= needed.min(LONGEST_RUN) {
            let next_probe = now + interval(0, policy);
            self.state = State::Down { since: now, next_probe, probes: 0, probe: None };
        }
        self.lose(sent, policy, now);

        if let State::Down { next_probe, .. } = &mut self.state {
            *next_probe = (*next_probe).max(now + hint);
        }
    }

    /// Takes the end of a send that brought no news of the server's health.
    pub(crate) fn lose(&mut self, sent: Tick, policy: &Settings, now: Tick) {
        if let State::Down { since, next_probe, probe, .. } = &mut self.state
            && probe.take_if(|(probed, _)| *probed == sent).is_some()
        {
            *next_probe = (*next_probe).max(now + interval(now - *since, policy));
        }
    }

    /// Takes any other response.
    pub(crate) fn answer(&mut self, now: Tick) {
        self.run = 0;
        match &mut self.state {
            State::Up => {}
            State::Down { .. } => {
                self.past = self.clock(now);
                self.false_alarms = self.false_alarms.saturating_add(1);
                self.state = State::Recovering { since: now, sent: 0, answers: 1 };
            }
            State::Recovering { since, .. } if now - *since >= RELEASE => self.state = State::Up,
            State::Recovering { answers, .. } => *answers += 1,
        }
    }
}

/// The time between probes grows with the outage, within the bounds of the backoff.
fn interval(lasted: Nanos, policy: &Settings) -> Nanos {
    let first = policy.backoff.least(policy.backoff.initial);
    (lasted / 4).min(policy.backoff.max).max(first).max(SECOND / 10)
}
