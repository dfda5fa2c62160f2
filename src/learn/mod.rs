//! Turns refusals into a pace and a cap on calls in flight. It admits no one.
//!
//! Between two refusals, a server took just what it allows. So each time that it *closes* and
//! *reopens*, the sends that it accepted measure its rate. `docs/crowds.md` explains the whole.

mod cap;
mod closing;
mod noise;
mod pace;
mod shedding;
mod starts;

use cap::Cap;
use closing::{Closing, Limits};
use noise::{Counts, Noise};
use pace::Pace;
use shedding::Shedding;
use starts::{Mark, Starts};

use crate::base::time::{Nanos, SECOND, Tick};

/// A refusal is a stray, unless two other calls' came within so many sends of it. A long hint speaks
/// of a window, whose refusals lie further apart, and then one other is enough.
const COMPANY: u32 = 12;
const COMPANY_IN_WINDOW: u32 = 100;
/// New limits may still be too high, until so many sends have passed under them.
const PROOF: u32 = 5;

#[derive(Clone, Debug, Default)]
pub(crate) struct Learner {
    starts: Starts,
    /// These counts wrap.
    sends: u32,
    refusals: u32,
    successes: u32,
    /// The most in flight since the server last reopened.
    peak: u32,
    shedding: Shedding,
    /// Nothing, until the first refusal.
    learned: Option<Box<Learned>>,
}

#[derive(Clone, Debug, Default)]
struct Learned {
    limits: Limits,
    closing: Option<Closing>,
    /// The last three calls to be refused, the latest first, and how many sends had been made by then.
    last_refused: [Option<(u32, u32)>; 3],
    last_reply: Tick,
    /// How long a refusal takes to come back, at most.
    trip: Nanos,
    /// When a refusal last came, or a limit last bound.
    used: Tick,
    /// The limits rest on failures that were taken for refusals.
    is_from_failures: bool,
    noise: Noise,
}

/// A send, as it is made.
#[derive(Clone, Copy)]
pub(crate) struct Sending {
    /// The calls that are in flight.
    pub others: u32,
    pub is_retry: bool,
    pub waited: bool,
    /// It goes about as soon as the pace allows.
    pub is_paced: bool,
}

/// What the learner needs to know of a send when its reply comes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    number: u32,
    successes: u32,
    /// The calls that were in flight.
    others: u32,
    /// That is about the most that any send has had since the last reopening.
    is_record: bool,
    waited: bool,
}

/// A send that the server did not take.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    pub stamp: Stamp,
    pub call: u64,
    pub sent: Tick,
    pub hint: Option<Nanos>,
    /// The most calls in flight that the reply says are allowed.
    pub told_cap: Option<u32>,
}

/// How long the server has been refusing.
#[derive(Clone, Copy)]
pub(crate) struct Closed {
    /// This refusal began it.
    pub is_first: bool,
    pub refused_probes: u32,
    /// The least time to leave before the next probe.
    pub pause: Nanos,
}

/// What has been learned, to be saved or shared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Lesson {
    pub rate: Option<f64>,
    pub cap: Option<u32>,
    /// When a limit was last met.
    pub at: Tick,
}

impl Learner {
    /// Whether it has met no refusal that it still remembers.
    pub(crate) fn is_calm(&self) -> bool {
        self.learned.is_none()
    }

    /// The time to leave between sends.
    pub(crate) fn gap(&self) -> Option<Nanos> {
        Some(self.learned.as_ref()?.limits.pace.as_ref()?.gap())
    }

    pub(crate) fn cap(&self) -> Option<u32> {
        Some(self.learned.as_ref()?.limits.cap.as_ref()?.most)
    }

    /// Whether more than a stray send has been refused.
    pub(crate) fn has_met_limit(&self) -> bool {
        self.closing().is_some() || self.lesson().is_some()
    }

    /// If the next send tests whether the server has reopened: how long to wait for its refusal.
    pub(crate) fn probe_time(&self) -> Option<Nanos> {
        let trip = self.learned.as_ref()?.trip;
        self.closing()?.probe.is_none().then_some(trip + trip / 4)
    }

    /// How many probes have been refused, if the next send is another.
    pub(crate) fn refused_probes(&self) -> Option<u32> {
        self.closing()
            .filter(|closing| closing.probe.is_none())
            .map(|closing| closing.refused_probes)
    }

    pub(crate) fn was_probe(&self, send: Stamp) -> bool {
        self.learned.as_ref().and_then(|it| it.closing?.probe) == Some(send.number)
    }

    /// Whether the next send is likelier than most to be refused.
    pub(crate) fn is_venturing(&self) -> bool {
        let Some(Learned { limits, .. }) = self.learned.as_deref() else { return false };
        let since_probe = self.closing().and_then(|it| Some(self.sends.wrapping_sub(it.probe?)));
        since_probe.is_some_and(|sends| sends < PROOF)
            || match limits.cap {
                Some(cap) => cap.is_on_trial(),
                None => limits.pace.is_some_and(|pace| pace.is_venturing()),
            }
    }

    fn closing(&self) -> Option<&Closing> {
        self.learned.as_ref()?.closing.as_ref().filter(|closing| !closing.is_stray)
    }

    pub(crate) fn lesson(&self) -> Option<Lesson> {
        let Learned { limits, used, .. } = self.learned.as_deref()?;
        let (rate, cap) = (limits.pace.map(|pace| pace.rate), self.cap());
        (rate.is_some() || cap.is_some()).then_some(Lesson { rate, cap, at: *used })
    }

    pub(crate) fn adopt(&mut self, lesson: Lesson, now: Tick) {
        let learned = self.learned.get_or_insert_default();
        learned.limits.pace = lesson.rate.map(|rate| Pace::given(rate, now));
        learned.limits.cap = lesson.cap.map(Cap::given);
        learned.used = lesson.at;
    }

    /// Forgets limits that have not been met for `memory`.
    pub(crate) fn age(&mut self, memory: Nanos, now: Tick) {
        self.learned.take_if(|learned| now.saturating_sub(learned.used) > memory);
    }

    pub(crate) fn send(&mut self, sending: Sending, now: Tick) -> Stamp {
        let Sending { others, is_retry, waited, .. } = sending;
        let mark = Mark { at: now, accepted: self.sends.wrapping_sub(self.refusals) };
        self.sends = self.sends.wrapping_add(1);
        if is_retry {
            self.shedding.retry(self.sends, now);
        }
        if self.reopen(mark, waited) {
            self.starts.skip(now);
        } else {
            self.starts.note(mark);
            self.learned.iter_mut().for_each(|learned| learned.send(mark, sending));
        }
        // A call in flight need not be at the server, so a few too many may get through.
        let is_record = others + (others / 4).min(2) >= self.peak;
        self.peak = self.peak.max(others + 1);
        Stamp { number: self.sends, successes: self.successes, others, is_record, waited }
    }

    /// If this send is a probe, sets the limits on the supposition that it is accepted.
    fn reopen(&mut self, mark: Mark, waited: bool) -> bool {
        let Some(learned) = &mut self.learned else { return false };
        let Some(closing) = learned.closing.as_mut().filter(|it| it.probe.is_none()) else {
            return false;
        };
        if !waited && closing.is_deserted(mark.at) {
            learned.closing = None;
            return false;
        }
        closing.probe = Some(self.sends);
        if !closing.is_stray {
            learned.limits = closing.limits_after(mark, &self.starts, learned.trip);
            self.peak = 0;
        }
        true
    }

    /// Takes a success, which `took` so long.
    pub(crate) fn succeed(&mut self, took: Nanos, is_retry: bool, in_flight: u32) {
        self.successes = self.successes.wrapping_add(1);
        self.shedding.succeed(took, is_retry, in_flight);
        if let Some(cap) = self.learned.as_mut().and_then(|it| it.limits.cap.as_mut()) {
            cap.note_success(took);
        }
    }

    /// Takes any response that is no refusal.
    pub(crate) fn answer(&mut self, now: Tick) {
        self.learned.iter_mut().for_each(|learned| learned.last_reply = now);
    }

    /// Takes a refusal. `None` if it is one of those that come whatever the pace.
    pub(crate) fn refuse(&mut self, refusal: Refusal, now: Tick) -> Option<Closed> {
        self.excuse();
        let learned = self.learned.get_or_insert_default();
        (learned.used, learned.last_reply) = (now, now);
        learned.trip = (now - refusal.sent).max(learned.trip - learned.trip / 8);
        let counts = Counts { at: now, sends: self.sends, refusals: self.refusals };
        let has_company = learned.has_company(refusal, self.sends);
        if learned.closing.take_if(|closing| closing.has_reopened_before(refusal.stamp)).is_some()
            && let Some(pace) = learned.limits.pace
            && let Some(rate) = learned.noise.judge(&pace, counts)
        {
            learned.limits.undo(rate, now);
            if learned.is_from_failures {
                self.shedding.undo(now);
                self.learned = None;
                return None;
            }
        }
        if learned.closing.is_none() && learned.noise.explains(self.sends) {
            return None;
        }
        let closing =
            learned.closing.get_or_insert_with(|| Closing::new(learned.limits, self.peak, refusal));
        closing.is_stray &= !has_company;
        Some(closing.add(refusal, now))
    }

    /// Says when the server will be tried again, after the latest refusal.
    pub(crate) fn pause_until(&mut self, until: Tick, is_outage: bool) {
        if let Some(closing) = self.learned.as_mut().and_then(|it| it.closing.as_mut()) {
            closing.paused_until = closing.paused_until.max(until);
            closing.was_outage |= is_outage;
        }
    }

    /// Forgets all that refusals have taught.
    pub(crate) fn forget(&mut self) {
        self.learned = None;
    }

    /// Takes a send that the server did not accept, and from which there is nothing to learn.
    pub(crate) fn excuse(&mut self) {
        self.refusals = self.refusals.wrapping_add(1);
    }

    /// Takes a failure of the whole server. True if it is to be taken for a refusal, since the
    /// server is shedding load.
    pub(crate) fn sheds(
        &mut self,
        failure: Refusal,
        in_flight: u32,
        is_outage: bool,
        now: Tick,
    ) -> bool {
        if self.shedding.fail(failure, in_flight, now) && !is_outage {
            self.learned.get_or_insert_default().is_from_failures = true;
        }
        self.learned.as_ref().is_some_and(|learned| learned.is_from_failures)
    }

    /// Takes the failure of an attempt that a swamped server gave up on. True if the server finished
    /// others meanwhile, and too many were in flight.
    pub(crate) fn swamp(&mut self, failure: Refusal, now: Tick) -> bool {
        let (stamp, took) = (failure.stamp, now - failure.sent);
        if !self.shedding.is_swamped(took, now) {
            return false;
        }
        let finished = self.successes.wrapping_sub(stamp.successes);
        let cap = Cap::swamped(finished, took);
        if finished == 0 || cap.most > stamp.others {
            return false;
        }
        let learned = self.learned.get_or_insert_default();
        if learned.limits.cap.is_none_or(|old| cap.most < old.most) {
            learned.limits.cap = Some(cap);
        }
        learned.used = now;
        true
    }
}

impl Learned {
    /// Takes a refusal after so many `sends`. True if it is no stray.
    fn has_company(&mut self, refusal: Refusal, sends: u32) -> bool {
        let call = refusal.call as u32;
        let is_same = |other: &Option<(u32, u32)>| other.is_some_and(|it| it.0 == call);
        let replaced = self.last_refused.iter().position(is_same).unwrap_or(2);
        self.last_refused[..=replaced].rotate_right(1);
        self.last_refused[0] = Some((call, sends));
        let (others, within) =
            if refusal.hint > Some(SECOND) { (1, COMPANY_IN_WINDOW) } else { (2, COMPANY) };
        self.last_refused[others].is_some_and(|(_, then)| sends.wrapping_sub(then) <= within)
    }

    /// Raises whichever limit bound the send.
    fn send(&mut self, mark: Mark, sending: Sending) {
        let (now, Sending { others, waited, is_paced, .. }) = (mark.at, sending);
        if self.limits.horizon > 0 {
            self.limits.anchor(mark);
        }
        if !waited {
            // Calls that come one by one, with idle time between, are no crowd.
            if others == 0 && now.saturating_sub(self.last_reply) > SECOND {
                self.last_refused = [None; 3];
            }
            return;
        }
        if let Some(pace) = self.limits.pace.as_mut().filter(|_| is_paced) {
            pace.raise(self.trip, now);
            self.used = now;
        }
        if let Some(cap) = self.limits.cap.as_mut().filter(|cap| others + 1 >= cap.most) {
            cap.raise(now);
            self.used = now;
        }
    }
}
