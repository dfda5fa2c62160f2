//! The gate of a hold: shut while the server refuses or is down, and opened by a probe.

use super::Refusal;
use super::episode::Episode;
use crate::base::time::{NEVER, Nanos, SECOND, Tick};
use crate::base::wait::WaitReason;
use crate::limits::Wait;
use crate::policy::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Open,
    /// The next send, from then on, is a probe.
    Shut { until: Tick },
    /// A probe is out. Against refusals it counts as accepted by then; in an outage it has timed out.
    Probing { until: Tick },
    /// Patience has run out, and calls go on as in a plain loop until one is accepted.
    GivenUp,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Gate {
    pub state: State,
    /// When it was shut.
    pub since: Tick,
    /// The server seems to be down, so only an answer opens the gate.
    pub is_outage: bool,
    /// How many probes there have been since it was shut, and the number of the last.
    pub probes: u32,
    pub last_probe: u64,
    gives_up: Tick,
}

impl Gate {
    pub(super) fn is_shut(&self) -> bool {
        matches!(self.state, State::Shut { .. } | State::Probing { .. })
    }

    pub(super) fn is_probe(&self, number: u64) -> bool {
        self.probes > 0 && number == self.last_probe
    }

    pub(super) fn shut(&mut self, is_outage: bool, now: Tick) {
        self.state = State::Shut { until: now };
        (self.is_outage, self.since, self.probes) = (is_outage, now, 0);
    }

    /// Opens it with no probe. Replies to the `sends` so far are then old news.
    pub(super) fn reopen(&mut self, sends: u64) {
        (self.state, self.last_probe, self.probes) = (State::Open, sends, 0);
    }

    pub(super) fn advance(&mut self, now: Tick) {
        self.state = match self.state {
            _ if self.is_outage && self.is_shut() && now >= self.gives_up => State::GivenUp,
            State::Probing { until } if now >= until && self.is_outage => State::Shut { until },
            State::Probing { until } if now >= until => State::Open,
            state => state,
        };
    }

    /// The wait for the last of so many sends.
    pub(super) fn wait(&self, sends: u64, now: Tick) -> Option<Wait> {
        let (reason, ends) = match self.is_outage {
            true => (WaitReason::Outage, self.gives_up),
            false => (WaitReason::Learned, NEVER),
        };
        let (State::Shut { until } | State::Probing { until }) = self.state else { return None };
        let left = until.min(ends).saturating_sub(now);
        let wait = match self.state {
            State::Shut { .. } if sends == 1 => Wait::about(left, reason),
            State::Shut { .. } => Wait::for_reply(left.max(SECOND), ends - now, reason),
            _ => return Wait::for_reply(left.min(SECOND), left, reason),
        };
        // Any answer ends an outage, but nothing brings the probe of a limit forward.
        wait.map(|wait| Wait { least: if self.is_outage { 0 } else { left }, ..wait })
    }

    /// Whether its time came long ago with no call waiting, so that there is no crowd to hold.
    pub(super) fn is_deserted(&self, now: Tick) -> bool {
        let State::Shut { until } = self.state else { return false };
        now.saturating_sub(until) > until.saturating_sub(self.since).max(SECOND)
    }

    /// Records a probe, whose refusal would come back within `time`.
    pub(super) fn send_probe(&mut self, number: u64, time: Nanos, now: Tick) {
        (self.probes, self.last_probe) = (self.probes.saturating_add(1), number);
        self.state = State::Probing { until: now.saturating_add(time) };
    }

    /// Keeps it shut after a refusal, or gives up. The server `has_worked` if it has ever accepted
    /// a call like this one.
    pub(super) fn refuse(
        &mut self,
        refusal: &Refusal,
        episode: &Episode,
        has_worked: bool,
        policy: &Settings,
        now: Tick,
    ) {
        let is_probe = self.is_probe(refusal.send.number);
        self.is_outage |= is_probe && !episode.is_limit;
        let patience = patience(refusal, episode.is_limit, has_worked, policy);
        let patience_ends = self.since.saturating_add(patience);
        if is_probe && now >= patience_ends {
            self.state = State::GivenUp;
            return;
        }
        let hint = refusal.hint.filter(|&hint| hint <= policy.max_wait).unwrap_or(0);
        let spacing = self.spacing(episode.least_spacing(self.probes), hint > 0, policy, now);
        let next = now.saturating_add(spacing).min(patience_ends).max(now + hint);
        // The probe that follows a hint has time to be answered.
        self.gives_up = patience_ends.max(if hint > 0 { next + spacing } else { 0 });
        self.state = match self.state {
            State::Shut { until } => State::Shut { until: until.max(next) },
            State::Probing { .. } if !is_probe => self.state,
            _ => State::Shut { until: next },
        };
    }

    /// Takes the end of a send that brought no news, in case it was the probe of an outage.
    pub(super) fn lose(&mut self, number: u64, policy: &Settings, now: Tick) {
        if self.is_outage && self.is_shut() && self.is_probe(number) {
            self.state = State::Shut { until: now + self.spacing(0, false, policy, now) };
        }
    }

    /// The time between probes grows with the time for which the server has been shut, now or before.
    fn spacing(&self, least: Nanos, has_hint: bool, policy: &Settings, now: Tick) -> Nanos {
        let (backoff, shut) = (policy.backoff, now - self.since);
        let before_retry = |retry| backoff.least(backoff.before_retry(retry)).max(SECOND / 10);
        match self.is_outage {
            true => (shut / 4).min(backoff.max).max(before_retry(1)),
            false if has_hint => (shut / 8).max(before_retry(self.probes + 1)),
            false => (shut / 3).max(before_retry(self.probes + 1)).max(least),
        }
    }
}

/// How long a gate stays shut. A server that has never taken such a call gets as long as one
/// call's own retries would give it.
fn patience(refusal: &Refusal, is_limit: bool, has_worked: bool, policy: &Settings) -> Nanos {
    let longest = if is_limit { policy.max_wait } else { policy.outage.unwrap_or(0) };
    let sum =
        |wait: &dyn Fn(u32) -> Nanos| (1..policy.max_attempts.min(9)).map(wait).sum::<Nanos>();
    let hints = sum(&|_| refusal.hint.unwrap_or(0).min(policy.max_wait)).min(policy.max_wait);
    match has_worked || policy.patient && refusal.is_response {
        true => longest.max(hints),
        false => sum(&|retry| policy.backoff.before_retry(retry)).min(longest).max(hints),
    }
}
