//! A hold: a gate, and the pace and cap that its episodes have taught.

use super::cap::Cap;
use super::episode::{Episode, Limits};
use super::evidence::Evidence;
use super::futility::Futility;
use super::gate::{Gate, State};
use super::meter::Meter;
use super::pace::{Basis, Pace};
use super::{Coverage, Learned, Refusal, Stamp};
use crate::base::stop::Cause;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::base::wait::WaitReason;
use crate::decide::Outcome;
use crate::limits::{Flights, Pause, Wait};
use crate::policy::Settings;

/// New limits may still be too high, until so many sends have passed under them.
const PROOF: u64 = 5;
/// A hold that has proved nothing is dropped once it has held no call for this long.
const LINGER: Nanos = 10 * SECOND;
/// Room in an advertised limit overrules a pace that has not been refused for this long.
const OVERRULE: Nanos = 30 * SECOND;

#[derive(Debug)]
pub(crate) struct Hold {
    pub id: u32,
    pub coverage: Coverage,
    made: Tick,
    /// The server has accepted a call that it covers.
    pub has_worked: bool,
    gate: Gate,
    /// A hint that is too long to wait out.
    pub long_hint: Pause,
    limits: Limits,
    /// The latest episode.
    episode: Option<Episode>,
    meter: Meter,
    /// Of the sends since the gate last opened.
    evidence: Evidence,
    /// The most in flight since then.
    peak: u32,
    futility: Futility,
    /// Once slowing down has proved futile: how many refusals one accepted send makes up for.
    tolerance: i32,
    /// The meter's counts at the first probe.
    first_counts: (u64, u32),
    /// A retry has been accepted, so the 503s are not the fault of the calls that get them.
    takes_retries: bool,
    /// How long a refusal takes to come back, at most.
    trip: Nanos,
    /// When it last met a refusal, or held a call.
    used: Tick,
}

impl Hold {
    /// `meter` has counted the sends so far.
    pub(crate) fn new(id: u32, coverage: Coverage, meter: Meter, now: Tick) -> Self {
        Self {
            id,
            coverage,
            has_worked: false,
            gate: Gate::default(),
            long_hint: Pause::default(),
            limits: Limits::default(),
            episode: None,
            meter,
            evidence: Evidence::default(),
            peak: u32::MAX,
            futility: Futility::default(),
            tolerance: 0,
            first_counts: (0, 0),
            takes_retries: false,
            trip: 0,
            made: now,
            used: now,
        }
    }

    pub(crate) fn adopt(&mut self, learned: &Learned, now: Tick) {
        self.limits.pace = learned.rate.map(|rate| Pace::given(rate, now));
        self.limits.cap = learned.cap.map(Cap::given);
        (self.used, self.has_worked) = (learned.at, true);
    }

    pub(crate) fn learned(&self) -> Option<Learned> {
        let rate =
            self.limits.pace.filter(|pace| pace.basis != Basis::SlowStart).map(|pace| pace.rate);
        let (cap, coverage, at) = (self.cap(), self.coverage, self.used);
        (rate.is_some() || cap.is_some()).then_some(Learned { coverage, rate, cap, at })
    }

    pub(crate) fn cap(&self) -> Option<u32> {
        Some(self.limits.cap?.most)
    }

    fn is_proven(&self) -> bool {
        self.limits.pace.is_some_and(|pace| pace.basis == Basis::Proven)
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.gate.state == State::GivenUp
    }

    /// Whether it is of one route, and so new or so little used that others may yet show the same trouble.
    pub(crate) fn is_tentative(&self, now: Tick) -> bool {
        self.coverage.route.is_some() && (now - self.made < LINGER || self.meter.sends <= 2 * PROOF)
    }

    pub(crate) fn is_shut(&self) -> bool {
        self.gate.is_shut()
    }

    pub(crate) fn outage_for(&self, now: Tick) -> Option<Nanos> {
        (self.gate.is_outage && self.gate.state != State::Open).then(|| now - self.gate.since)
    }

    /// Brings it up to the present. False if the trouble has passed, so that it can be dropped.
    pub(crate) fn advance(&mut self, policy: &Settings, now: Tick) -> bool {
        self.gate.advance(now);
        let has_learned = self.is_proven() || self.cap().is_some() || self.tolerance > 0;
        let forget = policy.learn.unwrap_or(60 * LINGER);
        let (since, memory) = match self.gate.state {
            State::Shut { until } | State::Probing { until } => (until, forget),
            State::Open if !has_learned => (self.used, LINGER.min(forget)),
            State::Open | State::GivenUp => (self.used, forget),
        };
        let turn = self.limits.pace.map_or(0, |pace| pace.gap());
        now.saturating_sub(since.max(self.long_hint.until())) <= memory.saturating_add(turn)
    }

    pub(crate) fn stop(&self, policy: &Settings, now: Tick) -> Option<Cause> {
        self.long_hint.stop(policy, now)
    }

    /// The wait for the last of so many sends.
    pub(crate) fn wait(
        &self,
        sends: u64,
        in_flight: u32,
        flights: &Flights,
        policy: &Settings,
        now: Tick,
    ) -> Option<Wait> {
        let mut wait = Wait::both(self.gate.wait(sends, now), self.long_hint.wait(policy, now));
        if self.has_given_up() {
            return wait;
        }
        // The gate alone spaces the probes.
        if let Some(pace) = self.limits.pace.filter(|_| !self.is_shut() || sends > 1) {
            let is_recovering = self.gate.is_outage && pace.basis == Basis::SlowStart;
            let reason = if is_recovering { WaitReason::Outage } else { WaitReason::Learned };
            wait = Wait::both(wait, Wait::about(pace.wait(sends, now), reason));
        }
        let slots = u64::from(in_flight) + sends;
        Wait::both(
            wait,
            self.cap().and_then(|it| flights.wait(slots, it, WaitReason::Learned, now)),
        )
    }

    /// If the next send is likelier than most to be refused: how many probes came before it, if it
    /// is one.
    pub(crate) fn risk(&self) -> Option<Option<u32>> {
        let is_above_measured = match self.limits.cap {
            Some(cap) => cap.is_on_trial(),
            None => self.limits.pace.is_some_and(|pace| pace.is_above_measured()),
        };
        match self.gate.state {
            State::Shut { .. } => Some(Some(self.gate.probes)),
            State::GivenUp => None,
            _ => (is_above_measured || self.meter.sends < self.gate.last_probe + PROOF)
                .then_some(None),
        }
    }

    /// Takes a send that [`wait`](Self::wait) has allowed, and completes its stamp.
    pub(crate) fn send(&mut self, stamp: &mut Stamp, timeout: Nanos, now: Tick) {
        self.long_hint.send(now);
        if let (State::Shut { .. }, Some(episode)) = (self.gate.state, self.episode) {
            self.send_probe(&episode, stamp, timeout, now);
        } else if self.limits.window > 0 {
            self.limits.anchor(self.meter.mark(now));
        }
        let waited = stamp.waited && !self.is_shut();
        if self.limits.pace.as_mut().is_some_and(|pace| pace.take(waited, self.trip, now)) {
            self.used = now;
        }
        if let Some(cap) =
            self.limits.cap.as_mut().filter(|it| waited && stamp.others + 1 >= it.most)
        {
            cap.raise(now);
            self.used = now;
        }
        (stamp.hold, stamp.number) = (self.id, self.meter.send(now));
        // A call in flight need not be at the server, so a few too many may get through.
        stamp.is_peak = stamp.others + (stamp.others / 4).min(2) >= self.peak;
        self.peak = self.peak.max(stamp.others + 1);
    }

    /// Against a limit, it sets the pace and cap on the supposition that the probe will be accepted.
    fn send_probe(&mut self, episode: &Episode, stamp: &Stamp, timeout: Nanos, now: Tick) {
        let (mark, mut time) = (self.meter.mark(now), self.trip + self.trip / 4);
        if !stamp.waited && !episode.names_cap() && self.gate.is_deserted(now) {
            (self.limits, self.gate.is_outage, time) = (episode.before, false, 0);
        } else if self.gate.is_outage {
            time = timeout;
        } else if episode.is_limit || self.takes_retries || stamp.is_retry {
            self.limits = episode.limits_after(mark, &self.meter, self.trip);
            self.limits.pace.iter_mut().for_each(|pace| pace.keep_for(self.futility.trial()));
        } else {
            self.limits.start_slowly(mark, &self.meter, self.trip);
        }
        self.gate.send_probe(self.meter.sends + 1, time, now);
        // A probe starts no burst.
        self.meter.last_send = now;
        (self.evidence, self.peak, self.used) = (Evidence::default(), 0, now);
        if self.first_counts.0 == 0 {
            self.first_counts = self.meter.counts();
        }
    }

    /// Takes an accepted send, whose reply may say that an advertised limit `has_room`.
    pub(crate) fn accept(&mut self, send: Stamp, sent: Tick, has_room: bool, now: Tick) {
        let number = self.number_of(send);
        self.has_worked = true;
        self.takes_retries |= send.is_retry;
        self.evidence.accept(number, sent);
        self.long_hint.succeed(sent);
        self.limits.cap.iter_mut().for_each(|cap| cap.note_success(now - sent));
        let may_be_limit =
            self.was_overloaded() && (self.gate.last_probe == 0 || self.takes_retries);
        match self.gate.state {
            // It takes some calls and fails others, so the next probe is that of a limit.
            State::Shut { .. } if may_be_limit => self.gate.is_outage = false,
            State::Shut { .. } | State::Probing { .. } if self.gate.is_outage => self.recover(now),
            State::Probing { .. } if number == self.gate.last_probe => {
                self.gate.state = State::Open
            }
            State::GivenUp => {
                self.limits.pace = None;
                self.recover(now);
            }
            State::Open if has_room && now - self.gate.since > OVERRULE => {
                self.limits.pace.iter_mut().for_each(Pace::loosen);
            }
            _ => {}
        }
    }

    fn was_overloaded(&self) -> bool {
        self.episode.is_some_and(|episode| episode.first.outcome == Outcome::Overloaded)
    }

    fn recover(&mut self, now: Tick) {
        if !self.is_proven() {
            self.limits.start_slowly(self.meter.mark(now), &self.meter, self.trip);
        }
        self.gate.reopen(self.meter.sends);
        (self.evidence, self.used) = (Evidence::default(), now);
    }

    /// Takes the end of a send that brought no news of the server.
    pub(crate) fn lose(&mut self, send: Stamp, policy: &Settings, now: Tick) {
        self.gate.lose(self.number_of(send), policy, now);
    }

    /// Takes a send that was refused or failed.
    pub(crate) fn refuse(&mut self, mut refusal: Refusal, policy: &Settings, now: Tick) {
        let number = self.number_of(refusal.send);
        refusal.send.number = number;
        self.meter.refuse();
        (self.trip, self.used) = ((now - refusal.sent).max(self.trip - self.trip / 32), now);
        match self.gate.state {
            State::GivenUp => return,
            State::Open if number < self.gate.last_probe => return,
            // The probe was refused after all, so the episode goes on.
            State::Open if self.gate.is_probe(number) && !self.gate.is_outage => {}
            State::Open => match self.is_new_episode(&refusal, now) {
                true => self.begin_episode(&refusal, now),
                false => return,
            },
            State::Shut { .. } | State::Probing { .. } => {}
        }
        let Some(episode) = &mut self.episode else { return };
        episode.add(&refusal);
        self.gate.refuse(&refusal, episode, self.has_worked, policy, now);
        if let Some(hint) = refusal.hint.filter(|&hint| hint > policy.max_wait)
            && refusal.outcome == Outcome::Refused
        {
            self.long_hint.extend(hint, false, now);
        }
    }

    /// One refusal is enough where a limit that its like has taught held the send back.
    fn is_new_episode(&mut self, refusal: &Refusal, now: Tick) -> bool {
        self.evidence.refuse(refusal.send.number, refusal, now);
        let kind = |refusal: &Refusal| (refusal.outcome, refusal.hint.is_some());
        let is_like = self.episode.is_none_or(|episode| kind(&episode.first) == kind(refusal));
        let is_at_limit = refusal.may_be_limit() && is_like && refusal.send.waited;
        let is_expected = is_at_limit && self.learned().is_some() && self.tolerance == 0;
        let is_shown = self.evidence.is_enough(refusal, self.tolerance);
        if refusal.stated_cap.is_some() || !is_expected && !is_shown {
            return refusal.stated_cap.is_some();
        }
        self.tolerance = 0;
        let (run, mark) = (refusal.send.number - self.gate.last_probe, self.meter.mark(now));
        let pace = self.limits.pace.filter(|_| is_at_limit);
        if pace.is_some_and(|pace| self.futility.observe(&pace, run, mark)) {
            self.stand_down(now);
        }
        self.tolerance == 0
    }

    /// Lets the backlog go, and lets pass as many refusals as have been coming.
    fn stand_down(&mut self, now: Tick) {
        let rate = self.limits.pace.map_or(0.0, |pace| pace.rate);
        self.limits.pace = Some(Pace::slow_start(rate, self.trip, now));
        (self.limits.cap, self.futility) = (None, Futility::default());
        // Refused probes swell the share, and a real limit must be able to shut the gate again.
        let share = self.meter.refused_share(self.first_counts).min(0.7);
        self.tolerance = 1 + (3.0 * share / (1.0 - share)) as i32;
    }

    /// Shuts the gate. Follow it with [`refuse`](Self::refuse).
    pub(crate) fn begin_episode(&mut self, refusal: &Refusal, now: Tick) {
        let sheds_load = self.was_overloaded() && self.takes_retries && refusal.may_be_limit();
        let is_limit = refusal.outcome == Outcome::Refused || sheds_load;
        self.gate.shut(!is_limit, now);
        self.episode = Some(Episode::new(self.limits, self.peak, *refusal, is_limit));
    }

    /// Lowers the cap, for a server that `finished` so many calls while it failed to finish one that
    /// it had for `took`.
    pub(crate) fn swamp(&mut self, finished: u32, took: Nanos, now: Tick) {
        let cap = Cap::swamped(finished, took);
        if self.limits.cap.is_none_or(|old| cap.most < old.most) {
            self.limits.cap = Some(cap);
        }
        self.used = now;
    }

    /// A send that was made before the hold comes before all of its own.
    fn number_of(&self, send: Stamp) -> u64 {
        if send.hold == self.id { send.number } else { 0 }
    }
}
