//! A spell of refusals, and the limits that follow from it.

use super::cap::Cap;
use super::pace::{Pace, Reopening};
use super::starts::{Mark, Sample, Starts};
use super::{Closed, Refusal, Stamp};
use crate::base::time::{Nanos, SECOND, Tick, seconds};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub pace: Option<Pace>,
    pub cap: Option<Cap>,
    /// The longest that the server has been seen to stay shut. It counts over at least that long,
    /// so a shorter sample says little.
    pub horizon: Nanos,
    /// The last reopening, and two sends that lie at least a horizon apart, the later first.
    reopened: Option<Mark>,
    anchors: [Option<Mark>; 2],
    /// The most in flight that was accepted before the last closing.
    peak: u32,
    /// The last closing came at that number in flight.
    was_at_peak: bool,
}

impl Limits {
    /// Keeps a send to measure from, once in each horizon.
    pub(super) fn anchor(&mut self, send: Mark) {
        if self.anchors[0].is_none_or(|last| send.at - last.at >= self.horizon) {
            self.anchors = [Some(send), self.anchors[0]];
        }
    }

    /// Goes back to an earlier rate, and lets it climb.
    pub(super) fn undo(&mut self, rate: f64, now: Tick) {
        let mut pace = Pace::given(rate, now);
        pace.loosen();
        *self = Self { pace: Some(pace), ..Self::default() };
    }
}

/// Refusals of sends that were made before the server reopened are all the same news.
#[derive(Clone, Copy, Debug)]
pub(super) struct Closing {
    before: Limits,
    first: Stamp,
    at: Tick,
    /// The server surely refused everything until then.
    shut_until: Tick,
    /// The fewest in flight beside a refused send, and the most beside any.
    fewest_others: u32,
    peak: u32,
    told_cap: Option<u32>,
    /// When its pause ends.
    pub paused_until: Tick,
    /// It went on until it counted as an outage, so its length says nothing of a limit.
    pub was_outage: bool,
    pub refused_probes: u32,
    /// Only one call has been refused, and no learned limit held it, so it teaches nothing.
    pub is_stray: bool,
    /// The number of the first send after it. If that is refused too, the spell goes on.
    pub probe: Option<u32>,
}

impl Closing {
    pub(super) fn new(before: Limits, peak: u32, first: Refusal) -> Self {
        Self {
            before,
            first: first.stamp,
            at: first.sent,
            shut_until: first.sent,
            fewest_others: first.stamp.others,
            peak,
            told_cap: None,
            paused_until: first.sent,
            was_outage: false,
            refused_probes: 0,
            is_stray: !first.stamp.waited || before.pace.is_none() && before.cap.is_none(),
            probe: None,
        }
    }

    pub(super) fn has_reopened_before(&self, send: Stamp) -> bool {
        self.probe.is_some_and(|probe| send.number.wrapping_sub(probe) as i32 > 0)
    }

    /// Whether its pause ended long ago with no call waiting, so that there is no crowd to slow.
    pub(super) fn is_deserted(&self, now: Tick) -> bool {
        let unused = now.saturating_sub(self.paused_until);
        self.told_cap.is_none() && unused > (self.paused_until - self.at).max(SECOND)
    }

    pub(super) fn add(&mut self, refusal: Refusal, now: Tick) -> Closed {
        let Refusal { stamp, sent, hint, told_cap, .. } = refusal;
        self.refused_probes += u32::from(self.probe.take_if(|it| *it == stamp.number).is_some());
        self.is_stray &= told_cap.is_none();
        self.told_cap = told_cap.or(self.told_cap);
        self.fewest_others = self.fewest_others.min(stamp.others);
        // A hint may have been rounded up to a second.
        let surely = hint.unwrap_or(0).saturating_sub(SECOND);
        self.shut_until = self.shut_until.max(sent.saturating_add(surely));
        // Probes are spaced by the time that the server has been shut, now or before.
        let now_shut = now.saturating_sub(self.at) / 8;
        let pause = match hint {
            _ if self.is_stray => 0,
            Some(_) => now_shut,
            None => now_shut.max((self.before.horizon / 16) << self.refused_probes.min(2)),
        };
        Closed {
            is_first: stamp.number == self.first.number,
            refused_probes: self.refused_probes,
            pause,
        }
    }

    pub(super) fn limits_after(&self, reopened: Mark, starts: &Starts, trip: Nanos) -> Limits {
        let (before, sample) = (&self.before, self.sample(reopened, starts));
        let mut after = Limits { reopened: Some(reopened), ..*before };
        after.anchor(reopened);
        after.was_at_peak = self.is_at_peak() || before.reopened.is_none();
        after.peak = self.peak.min(sample.map_or(0, |sample| sample.accepted as u32));

        let length = reopened.at - self.at;
        if let Some(told) = self.told_cap {
            after.cap = Some(Cap::told(before.cap, told));
            return after;
        }
        let others = self.fewest_others;
        let at_cap = before.cap.filter(|cap| others > 0 && others + 1 >= cap.most);
        let is_cap_alone = at_cap.map_or_else(|| self.is_at_old_peak(), |cap| cap.is_on_trial());
        if at_cap.is_some() || is_cap_alone {
            after.cap = Some(Cap::seen(before.cap, others, length, reopened.at));
        }
        if is_cap_alone {
            after.pace.iter_mut().for_each(Pace::loosen);
        } else if self.was_outage {
            after.pace = before.pace.map(|pace| pace.after_outage(reopened.at));
        } else {
            let shut = (self.shut_until - self.at).min(length);
            // A bucket is shut only for the time of one send.
            if sample.is_some_and(|sample| sample.rate() * seconds(shut) > 2.0) {
                after.horizon = before.horizon.max(shut);
            }
            // A pace that did not bind, or none, leaves only the demand to be measured. If that was
            // too thin to have met a limit, the server has shown nothing.
            let pace = before.pace.filter(|_| self.first.waited);
            let sample = sample.filter(|it| pace.is_some() || it.rate() * seconds(length) > 0.5);
            let (at, horizon, slack) = (reopened.at, after.horizon, length - shut);
            after.pace = Some(Pace::measured(pace, Reopening { at, sample, horizon, slack, trip }));
        }
        after
    }

    /// A rate and a cap look alike at first. It is a cap if the server refuses only at the number in
    /// flight at which it did so before.
    fn is_at_old_peak(&self) -> bool {
        let (others, peak) = (u64::from(self.fewest_others), u64::from(self.before.peak));
        self.is_at_peak()
            && self.before.was_at_peak
            && (7 * peak..=13 * peak + 10).contains(&(10 * others))
    }

    fn is_at_peak(&self) -> bool {
        self.first.is_record
            && self.fewest_others >= (self.first.others - self.first.others / 4).max(1)
    }

    /// The highest rate at which sends were accepted, up to the reopening.
    fn sample(&self, reopened: Mark, starts: &Starts) -> Option<Sample> {
        let Limits { anchors: [later, earlier], horizon, .. } = self.before;
        let newest = reopened.at.saturating_sub(horizon).min(self.at);
        // A spell that is long beside the time for which the server was open needs a longer view.
        let lookback =
            newest.min(self.at.saturating_sub((reopened.at - self.at).saturating_mul(2)));
        let anchor = later.filter(|mark| mark.at <= newest).or(earlier);
        let oldest = anchor.map_or(0, |anchor| lookback.min(anchor.at));
        let best = |newest: Tick| {
            (starts.marks().chain(later).chain(earlier).filter(|mark| mark.at >= oldest))
                .chain(self.before.reopened)
                .filter(|mark| mark.at <= newest)
                .filter_map(|mark| mark.until(reopened))
                .max_by(|a, b| a.rate().total_cmp(&b.rate()))
        };
        best(newest).or_else(|| best(self.at))
    }
}
