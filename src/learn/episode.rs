//! A refusal episode, and the limits that follow from it.
//!
//! When a server starts refusing, the requests already in flight are refused too. They count as one
//! episode, which lasts until a probe is accepted, so that redial slows down once.

use super::Refusal;
use super::cap::Cap;
use super::futility::SHORT;
use super::meter::{Mark, Meter, Sample};
use super::pace::{Pace, Reopening};
use crate::base::time::{Nanos, SECOND, Tick, seconds};

/// A server that is shut for longer than this, without saying so, has had a bad spell.
const LONGEST_WINDOW: Nanos = 90 * SECOND;

/// What the episodes so far have taught.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub pace: Option<Pace>,
    pub cap: Option<Cap>,
    /// The longest that the server has been seen to stay shut. It counts over at least that long,
    /// so a shorter sample says little.
    pub window: Nanos,
    /// The last reopening, and two sends that lie at least a window apart, the later first.
    reopened: Option<Mark>,
    anchors: [Option<Mark>; 2],
    /// How many sends were accepted before the last episode.
    run: f64,
    /// The most in flight that was accepted then, if the episode began at that number.
    peak: Option<u32>,
}

impl Limits {
    /// Keeps a send to measure from, once in each window.
    pub(super) fn anchor(&mut self, send: Mark) {
        if self.anchors[0].is_none_or(|last| send.at - last.at >= self.window) {
            self.anchors = [Some(send), self.anchors[0]];
        }
    }

    /// After an outage, or a bad spell, which says nothing of any rate.
    pub(super) fn start_slowly(&mut self, reopened: Mark, meter: &Meter, trip: Nanos) {
        let rates = meter.starts().filter_map(|start| start.until(reopened)).map(Sample::rate);
        self.pace = Some(Pace::slow_start(rates.fold(0.0, f64::max), trip, reopened.at));
        (self.window, self.reopened, self.anchors) = (0, Some(reopened), [Some(reopened), None]);
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Episode {
    pub before: Limits,
    pub first: Refusal,
    /// It is known to be a limit's, and no outage.
    pub is_limit: bool,
    /// The server surely refused everything until then.
    shut_until: Tick,
    /// The fewest in flight beside a refused send, and the most beside any.
    fewest_others: u32,
    peak: u32,
    stated_cap: Option<u32>,
}

impl Episode {
    pub(super) fn new(before: Limits, peak: u32, first: Refusal, is_limit: bool) -> Self {
        let fewest_others = first.send.others;
        Self {
            before,
            first,
            is_limit,
            shut_until: first.sent,
            fewest_others,
            peak,
            stated_cap: None,
        }
    }

    pub(super) fn add(&mut self, refusal: &Refusal) {
        self.stated_cap = refusal.stated_cap.or(self.stated_cap);
        self.fewest_others = self.fewest_others.min(refusal.send.others);
        self.shut_until = self.shut_until.max(refusal.sent + refusal.surely_shut());
    }

    pub(super) fn names_cap(&self) -> bool {
        self.stated_cap.is_some()
    }

    /// A server that has been slow to reopen before is not probed any faster now.
    pub(super) fn least_spacing(&self, probes: u32) -> Nanos {
        let gap = self.before.pace.filter(|_| self.first.send.waited).map_or(0, |pace| pace.gap());
        ((self.before.window / 16) << probes.min(2)).max(gap >> probes.min(1))
    }

    /// The limits to keep to, if a probe that is sent at `reopened` is accepted.
    pub(super) fn limits_after(&self, reopened: Mark, meter: &Meter, trip: Nanos) -> Limits {
        let before = &self.before;
        let last_run = before.reopened.and_then(|last| last.until(reopened));
        // A bucket's opening burst swells any longer sample, so two short runs are taken alone.
        let is_short = |run: &Sample| run.accepted.max(before.run) < SHORT as f64;
        let sample = last_run.filter(|run| self.first.send.waited && is_short(run));
        let sample = sample.or_else(|| self.sample(reopened, meter));
        let run = last_run.or(sample).map_or(0.0, |run| run.accepted);
        let is_first = before.reopened.is_none();
        let peak = (is_first || self.began_at_peak()).then_some(self.peak.min(run as u32));
        let mut after = Limits { reopened: Some(reopened), run, peak, ..*before };
        after.anchor(reopened);

        if let Some(stated) = self.stated_cap {
            after.cap = Some(Cap::stated(before.cap, stated));
            return after;
        }
        let (others, length) = (self.fewest_others, reopened.at - self.first.sent);
        let at_cap = before.cap.filter(|cap| others > 0 && others + 1 >= cap.most);
        let is_cap_alone = at_cap.map_or_else(|| self.began_at_old_peak(), |cap| cap.is_on_trial());
        if at_cap.is_some() || is_cap_alone {
            after.cap = Some(Cap::seen(before.cap, others, length, reopened.at));
        }
        let is_foretold = self.first.surely_shut() >= length / 2;
        let is_repeated = run > 0.0 && (0.5..=2.0).contains(&(before.run / run));
        if is_cap_alone {
            after.pace.iter_mut().for_each(Pace::loosen);
        } else if length > LONGEST_WINDOW && !is_foretold && !is_repeated {
            after.start_slowly(reopened, meter, trip);
        } else {
            let shut = (self.shut_until - self.first.sent).min(length);
            // A bucket is shut only for the time of one send.
            if sample.is_some_and(|sample| sample.rate() * seconds(shut) > 2.0) {
                after.window = before.window.max(shut);
            }
            // A pace that did not bind, or none, leaves only the demand to be measured. If that was
            // too thin to have met a limit, the server has shown nothing.
            let pace = before.pace.filter(|_| self.first.send.waited);
            let sample = sample.filter(|it| pace.is_some() || it.rate() * seconds(length) > 0.5);
            let (at, window, slack) = (reopened.at, after.window, length - shut);
            let reopening = Reopening { at, sample, window, slack, trip, is_foretold };
            after.pace = Some(Pace::measured(pace, reopening));
        }
        after
    }

    /// A rate and a cap look alike at first. It is a cap if the server refuses only at the number in
    /// flight at which it did so before.
    fn began_at_old_peak(&self) -> bool {
        let is_like = |peak: u32| {
            let (others, peak) = (u64::from(self.fewest_others), u64::from(peak));
            (7 * peak..=13 * peak + 10).contains(&(10 * others))
        };
        self.began_at_peak() && self.before.peak.is_some_and(is_like)
    }

    fn began_at_peak(&self) -> bool {
        let others = self.first.send.others;
        self.first.send.is_peak && self.fewest_others >= (others - others / 4).max(1)
    }

    /// The highest rate at which sends were accepted, up to the reopening.
    fn sample(&self, reopened: Mark, meter: &Meter) -> Option<Sample> {
        let (Limits { anchors: [later, earlier], window, .. }, began) =
            (self.before, self.first.sent);
        let newest = reopened.at.saturating_sub(window).min(began);
        // An episode that is long beside the time for which the server was open needs a longer view.
        let lookback = newest.min(began.saturating_sub((reopened.at - began).saturating_mul(2)));
        let anchor = later.filter(|mark| mark.at <= newest).or(earlier);
        let oldest = anchor.map_or(0, |anchor| lookback.min(anchor.at));
        let best = |newest: Tick| {
            (meter.starts().chain(later).chain(earlier).filter(|mark| mark.at >= oldest))
                .chain(self.before.reopened)
                .filter(|mark| mark.at <= newest)
                .filter_map(|mark| mark.until(reopened))
                .max_by(|a, b| a.rate().total_cmp(&b.rate()))
        };
        best(newest).or_else(|| best(began))
    }
}
