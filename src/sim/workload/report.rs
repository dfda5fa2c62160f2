//! What a run measures.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

/// The history is halved when it reaches this length.
const MAX_HISTORY: usize = 512;

/// What has happened up to some instant of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Calls that have started.
    pub calls: u64,
    /// Calls that ended done.
    pub finished: u64,
    /// Calls that ended any other way.
    pub stopped: u64,
    /// Requests sent.
    pub sends: u64,
    /// Requests that the server refused with a 429.
    pub rate_limited: u64,
    /// Captures that a worker started for a call that had already had one.
    pub duplicate_captures: u64,
}

impl Counts {
    /// Sends over calls started; 0 before the first call.
    pub fn sends_per_call(&self) -> f64 {
        self.sends as f64 / self.calls.max(1) as f64
    }
}

/// How a workload went under one policy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The counts at the end.
    pub counts: Counts,
    /// How many calls stopped, by the name of their [`StopReason`](crate::StopReason).
    pub stops: BTreeMap<&'static str, u64>,
    /// When the last call ended.
    pub elapsed: Duration,
    /// The counts at up to 512 instants, evenly spaced but for the last, which is `elapsed`.
    pub history: Vec<(Duration, Counts)>,
    /// Of the finished calls, in ascending order once the run is over.
    latencies: Vec<Duration>,
}

impl Report {
    /// The time from start to answer, waits included, within which `percent` of the finished calls
    /// ended. `None` if no call finished.
    pub fn latency(&self, percent: f64) -> Option<Duration> {
        let rank = (percent * self.latencies.len() as f64 / 100.0).ceil() as usize;
        self.latencies.get(rank.min(self.latencies.len()).saturating_sub(1)).copied()
    }
}

/// A report in the making.
pub(super) struct Recorder {
    pub counts: Counts,
    report: Report,
    interval: Duration,
    next_sample: Duration,
}

impl Recorder {
    pub(super) fn new() -> Self {
        Self {
            counts: Counts::default(),
            report: Report::default(),
            interval: Duration::from_millis(1),
            next_sample: Duration::ZERO,
        }
    }

    /// Call it before any change to the counts at `at`.
    pub(super) fn advance(&mut self, at: Duration) {
        let history = &mut self.report.history;
        while self.next_sample < at {
            history.push((self.next_sample, self.counts));
            self.next_sample += self.interval;
            if history.len() == MAX_HISTORY {
                *history = history.iter().step_by(2).copied().collect();
                self.interval *= 2;
            }
        }
    }

    pub(super) fn finished(&mut self, start: Duration, at: Duration) {
        self.counts.finished += 1;
        self.report.latencies.push(at - start);
        self.report.elapsed = at;
    }

    pub(super) fn stopped(&mut self, reason: &'static str, at: Duration) {
        self.counts.stopped += 1;
        *self.report.stops.entry(reason).or_default() += 1;
        self.report.elapsed = at;
    }

    pub(super) fn into_report(self) -> Report {
        let Self { counts, mut report, .. } = self;
        report.counts = counts;
        report.history.retain(|(at, _)| *at < report.elapsed);
        report.history.push((report.elapsed, counts));
        report.latencies.sort_unstable();
        report
    }
}
