//! Turns refusals into a pace and a cap on calls in flight. It admits no one.
//!
//! Between two refusals, a server took just what it allows. So each time that it *closes* and
//! *reopens*, the sends that it accepted measure its rate. `docs/crowds.md` explains the whole.

mod cap;
mod pace;
mod starts;

use cap::Cap;
use pace::{Pace, Reopening};
use starts::{Mark, Starts};

use crate::base::time::{Nanos, SECOND, Tick, seconds};

/// A refusal is a stray, unless another call's came within so many sends of it.
const COMPANY: u32 = 50;
/// Failures of the whole server count as refusals once they are this share of the latest replies.
const SHEDDING: f32 = 0.3;
/// So many closings in a row, each after fewer accepted sends than refused ones, show that slowing
/// down doesn't help.
const IN_VAIN: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Learner {
    starts: Starts,
    /// These counts wrap.
    sends: u32,
    refusals: u32,
    successes: u32,
    /// The most in flight since the server last reopened.
    peak: u32,
    /// The share of the latest replies that were failures of the whole server.
    strain: f32,
    /// Nothing, until the first refusal.
    learned: Option<Box<Learned>>,
}

/// What the learner needs to know of a send when its reply comes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    number: u32,
    successes: u32,
    /// The calls that were in flight.
    others: u32,
    /// No send since the last reopening had as many.
    is_record: bool,
    /// It waited for the cap, and not for the pace.
    at_cap: bool,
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

/// What has been learned, to be saved or shared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Lesson {
    pub rate: Option<f64>,
    pub cap: Option<u32>,
    /// When a limit was last met.
    pub at: Tick,
}

#[derive(Clone, Debug, Default)]
struct Learned {
    limits: Limits,
    closing: Option<Closing>,
    /// The latest refusal's call, and the number of its send.
    last_refused: Option<(u64, u32)>,
    last_reply: Tick,
    /// How long a refusal takes to come back, at most.
    trip: Nanos,
    /// When a refusal last came, or a limit last bound.
    used: Tick,
    /// The limits rest on failures that were taken for refusals.
    is_shedding: bool,
    in_vain: u32,
    /// Until then failures are not taken for refusals, since that proved wrong.
    wary_until: Tick,
}

#[derive(Clone, Copy, Debug, Default)]
struct Limits {
    pace: Option<Pace>,
    cap: Option<Cap>,
    /// The last two reopenings, the latest first.
    reopenings: [Option<Mark>; 2],
    /// The longest that the server has been seen to count over. A shorter sample says little.
    horizon: Nanos,
    /// The most in flight that was accepted before the last closing.
    peak: u32,
}

/// A spell of refusals. Those of sends made before it reopened are all the same news.
#[derive(Clone, Copy, Debug)]
struct Closing {
    before: Limits,
    first: Stamp,
    at: Tick,
    /// The server surely refused everything until then.
    shut_until: Tick,
    fewest_others: u32,
    peak: u32,
    told_cap: Option<u32>,
    refused_probes: u32,
    is_stray: bool,
    /// The number of the first send after it. If that is refused too, the spell goes on.
    probe: Option<u32>,
}

fn is_before(number: u32, other: u32) -> bool {
    (number.wrapping_sub(other) as i32) < 0
}

impl Learner {
    /// The time to leave between sends.
    pub(crate) fn gap(&self) -> Option<Nanos> {
        Some(self.learned.as_ref()?.limits.pace?.gap())
    }

    pub(crate) fn cap(&self) -> Option<u32> {
        Some(self.learned.as_ref()?.limits.cap?.most)
    }

    /// If the next send tests whether the server has reopened: how long to wait for its refusal.
    pub(crate) fn probe_time(&self) -> Option<Nanos> {
        let learned = self.learned.as_ref()?;
        let closing = learned.closing.as_ref()?;
        (closing.probe.is_none() && !closing.is_stray).then_some(learned.trip + learned.trip / 4)
    }

    /// Whether more than a stray send has been refused.
    pub(crate) fn is_probing(&self) -> bool {
        self.learned.as_ref().and_then(|it| it.closing.as_ref()).is_some_and(|it| !it.is_stray)
    }

    /// Whether the next send is likelier than most to be refused.
    pub(crate) fn is_venturing(&self) -> bool {
        let Some(learned) = &self.learned else { return false };
        let probe = learned.closing.and_then(|closing| closing.probe);
        probe.is_some_and(|probe| self.sends.wrapping_sub(probe) < 8)
            || learned.limits.pace.is_some_and(|pace| pace.is_climbing()) && learned.limits.cap.is_none()
    }

    pub(crate) fn lesson(&self) -> Option<Lesson> {
        let Learned { limits, used, .. } = self.learned.as_deref()?;
        let (rate, cap) = (limits.pace.map(|pace| pace.rate), self.cap());
        (rate.is_some() || cap.is_some()).then_some(Lesson { rate, cap, at: *used })
    }

    pub(crate) fn adopt(&mut self, lesson: Lesson, now: Tick) {
        let learned = self.learned.get_or_insert_default();
        learned.limits.pace = lesson.rate.map(|rate| Pace::given(rate, now));
        learned.limits.cap = lesson.cap.map(Cap::seen);
        learned.used = lesson.at;
    }

    /// Forgets limits that have not been met for `memory`.
    pub(crate) fn age(&mut self, memory: Nanos, now: Tick) {
        self.learned.take_if(|learned| now.saturating_sub(learned.used) > memory);
    }

    /// Takes a send made beside `others`. It may have waited, and for the pace.
    pub(crate) fn send(&mut self, others: u32, waited: bool, paced: bool, now: Tick) -> Stamp {
        let mark = Mark { at: now, accepted: self.sends.wrapping_sub(self.refusals) };
        self.sends = self.sends.wrapping_add(1);
        let is_probe = self.reopen(mark);
        if let Some(learned) = self.learned.as_mut().filter(|_| others == 0 && !waited && !is_probe)
        {
            // Calls that come one by one, with idle time between, are no crowd.
            learned.last_refused.take_if(|_| now.saturating_sub(learned.last_reply) > SECOND);
        }
        let mut at_cap = false;
        if is_probe {
            self.starts.skip(now);
        } else {
            self.starts.note(mark);
            if let Some(learned) = self.learned.as_mut().filter(|_| waited) {
                at_cap = learned.raise(others, paced, now);
            }
        }
        let is_record = others >= self.peak;
        self.peak = self.peak.max(others + 1);
        Stamp { number: self.sends, successes: self.successes, others, is_record, at_cap }
    }

    /// Sets the limits on the supposition that this send, if it is a probe, is accepted.
    fn reopen(&mut self, mark: Mark) -> bool {
        let Some(learned) = &mut self.learned else { return false };
        let Some(closing) = learned.closing.as_mut().filter(|it| it.probe.is_none()) else {
            return false;
        };
        closing.probe = Some(self.sends);
        if !closing.is_stray {
            learned.limits = closing.limits_after(mark, &self.starts, learned.trip);
            self.peak = 0;
        }
        true
    }

    /// Takes a response that is no refusal. True if it shows that the server has reopened.
    pub(crate) fn answer(&mut self, stamp: Stamp, success: Option<Nanos>, now: Tick) -> bool {
        self.successes = self.successes.wrapping_add(success.is_some().into());
        self.strain -= if self.strain < 0.01 { self.strain } else { self.strain / 32.0 };
        let Some(learned) = &mut self.learned else { return false };
        learned.last_reply = now;
        if let (Some(cap), Some(took)) = (&mut learned.limits.cap, success) {
            cap.note_success(took);
        }
        learned.closing.is_some_and(|closing| closing.probe == Some(stamp.number))
            && stamp.number == self.sends
    }

    /// Takes a refusal. Returns how many probes in a row have been refused, and for how long.
    pub(crate) fn refuse(&mut self, refusal: Refusal, now: Tick) -> (u32, Nanos) {
        let Refusal { stamp, call, sent, hint, told_cap } = refusal;
        self.refusals = self.refusals.wrapping_add(1);
        let learned = self.learned.get_or_insert_default();
        (learned.used, learned.last_reply) = (now, now);
        let took = now - sent;
        learned.trip = took.max(learned.trip - learned.trip / 8);
        let has_company =
            learned.last_refused.replace((call, self.sends)).is_some_and(|(other, sends)| {
                other != call && self.sends.wrapping_sub(sends) <= COMPANY
            });
        let closing = match &mut learned.closing {
            Some(closing) if closing.probe.is_none_or(|probe| !is_before(probe, stamp.number)) => {
                closing
            }
            closing => closing.insert(Closing {
                before: learned.limits,
                first: stamp,
                at: sent,
                shut_until: sent,
                fewest_others: stamp.others,
                peak: self.peak,
                told_cap: None,
                refused_probes: 0,
                is_stray: learned.limits.pace.is_none() && learned.limits.cap.is_none(),
                probe: None,
            }),
        };
        closing.refused_probes +=
            u32::from(closing.probe.take_if(|it| *it == stamp.number).is_some());
        closing.is_stray &= !has_company && told_cap.is_none();
        closing.told_cap = told_cap.or(closing.told_cap);
        closing.fewest_others = closing.fewest_others.min(stamp.others);
        // A hint may have been rounded up to a second.
        closing.shut_until =
            closing.shut_until.max(sent.saturating_add(hint.unwrap_or(0).saturating_sub(SECOND)));
        (closing.refused_probes, now.saturating_sub(closing.at))
    }

    /// Takes a refusal that an advertised limit accounts for.
    pub(crate) fn excuse(&mut self) {
        self.refusals = self.refusals.wrapping_add(1);
    }

    /// Takes a failure of the whole server. True if it is taken for the refusal of a server that
    /// sheds load.
    pub(crate) fn fail(&mut self, refusal: Refusal, now: Tick) -> bool {
        self.strain += (1.0 - self.strain) / 32.0;
        let learned = self.learned.as_deref();
        let is_shedding = learned.is_some_and(|it| it.is_shedding)
            || self.strain > SHEDDING && learned.is_none_or(|it| now >= it.wary_until);
        if !is_shedding {
            self.excuse();
            return false;
        }
        let probe = learned.and_then(|it| it.closing?.probe);
        self.refuse(refusal, now);
        let learned = self.learned.get_or_insert_default();
        learned.is_shedding = true;
        if let Some(probe) = probe.filter(|&probe| !is_before(refusal.stamp.number, probe)) {
            let accepted = refusal.stamp.number.wrapping_sub(probe);
            learned.in_vain = if accepted == 0 { learned.in_vain + 1 } else { 0 };
        }
        if learned.in_vain >= IN_VAIN {
            **learned = Learned { used: now, wary_until: now + 60 * SECOND, ..Learned::default() };
        }
        learned.is_shedding
    }

    /// Takes the failure of an attempt that a swamped server held for `took`. True if the server
    /// finished others meanwhile.
    pub(crate) fn swamp(&mut self, stamp: Stamp, took: Nanos, now: Tick) -> bool {
        let finished = self.successes.wrapping_sub(stamp.successes);
        let cap = Cap::swamped(finished, took);
        if finished == 0 || cap.most > stamp.others {
            return false;
        }
        let learned = self.learned.get_or_insert_default();
        if learned.limits.cap.is_none_or(|old| cap.most < old.most) {
            learned.limits.cap = Some(cap);
        }
        (learned.used, learned.is_shedding) = (now, true);
        true
    }

    /// Undoes what failures taught, since they were an outage and no limit.
    pub(crate) fn outage_ended(&mut self) {
        self.strain = 0.0;
        self.learned.take_if(|learned| learned.is_shedding);
    }
}

impl Learned {
    /// Raises whichever limit bound a send. True if that was the cap alone.
    fn raise(&mut self, others: u32, paced: bool, now: Tick) -> bool {
        let Limits { pace, cap, .. } = &mut self.limits;
        if let Some(pace) = pace.as_mut().filter(|_| paced) {
            pace.raise(self.trip, now);
            self.used = now;
        }
        let Some(cap) = cap.as_mut().filter(|cap| others + 1 >= cap.most) else { return false };
        cap.raise();
        self.used = now;
        true
    }
}

impl Closing {
    fn limits_after(&self, reopened: Mark, starts: &Starts, trip: Nanos) -> Limits {
        let Limits { pace, cap, reopenings: [latest, earlier], horizon, peak } = self.before;
        let length = reopened.at - self.at;
        // A spell that is long beside the time for which the server was open needs a longer view.
        let young = reopened.at.saturating_sub(horizon).min(self.at);
        let lookback = young.min(self.at.saturating_sub(2 * length));
        let anchor = latest.filter(|mark| mark.at <= young).or(earlier);
        let earliest = anchor.map_or(0, |anchor| lookback.min(anchor.at));
        let best = |newest: Tick| {
            (starts.marks().chain(latest).chain(earlier))
                .filter(|mark| (earliest..=newest).contains(&{ mark.at }))
                .filter_map(|mark| mark.until(reopened))
                .max_by(|a, b| a.rate().total_cmp(&b.rate()))
        };
        let sample = best(young).or_else(|| best(self.at));

        let mut after = self.before;
        if latest.is_none_or(|mark| mark.at <= young) {
            after.reopenings = [Some(reopened), latest];
        }
        after.peak = self.peak.min(sample.map_or(0, |sample| sample.accepted as u32));
        let others = self.fewest_others;
        let is_old_peak = (7 * peak..=13 * peak + 10).contains(&(10 * others)) && latest.is_some();
        let is_cap = self.first.at_cap || self.first.is_record && is_old_peak;
        if let Some(told) = self.told_cap {
            after.cap = Some(Cap::told(told));
        } else if is_cap && others > 0 && others >= self.first.others {
            after.cap = Some(Cap::seen(cap.map_or(others, |cap| others.min(cap.most))));
            after.pace.iter_mut().for_each(Pace::loosen);
        } else {
            let shut_until = self.shut_until.min(reopened.at);
            let (shut, slack) = (shut_until - self.at, reopened.at - shut_until);
            if sample.is_some_and(|sample| sample.rate() * seconds(shut) > 2.0) {
                after.horizon = horizon.max(shut);
            }
            let reopening = Reopening { at: reopened.at, sample, horizon: after.horizon, slack, trip };
            after.pace = Some(Pace::measured(pace, reopening));
        }
        after
    }
}
