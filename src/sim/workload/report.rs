//! What a run measures.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::callers::Caller;
use crate::StopReason;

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
    /// Requests that one of the server's limits refused.
    pub rate_limited: u64,
    /// Those of them that a process sent after its first reply.
    pub rate_limited_after_opening: u64,
    /// Captures that a worker started for a call that had already had one.
    pub duplicate_captures: u64,
}

impl Counts {
    /// Sends over calls started; 0 before the first call.
    pub fn sends_per_call(&self) -> f64 {
        self.sends as f64 / self.calls.max(1) as f64
    }

    /// Refusals over calls started, leaving out what a process sent before its first reply.
    pub fn refusals_per_call(&self) -> f64 {
        self.rate_limited_after_opening as f64 / self.calls.max(1) as f64
    }
}

/// How some of a workload's calls fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// How many there were.
    pub calls: u64,
    /// How many ended done.
    pub finished: u64,
    waited: Duration,
}

impl Tally {
    /// The mean time from a call's start to its first send, or to its end if it had none.
    pub fn mean_wait(&self) -> Duration {
        self.waited / self.calls.max(1) as u32
    }
}

/// What a server allows, or what a client has learned that it does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// Requests a second.
    pub rate: Option<f64>,
    /// Requests at once.
    pub in_flight: Option<usize>,
}

// A rate is never NaN.
impl Eq for Limits {}

/// How a workload went under one policy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The counts at the end.
    pub counts: Counts,
    /// How many calls stopped, by the name of their [`StopReason`].
    pub stops: BTreeMap<&'static str, u64>,
    /// When the last call ended.
    pub elapsed: Duration,
    /// The counts at up to 512 instants, evenly spaced but for the last, which is `elapsed`.
    pub history: Vec<(Duration, Counts)>,
    /// What the processes had learned between them, at each of those instants but the last.
    pub learned: Vec<(Duration, Limits)>,
    /// The calls that are in no incident's streak.
    pub healthy: Tally,
    /// The calls of each entry of the workload's `traffic`.
    pub traffic: Vec<Tally>,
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
    pub(super) fn new(groups: usize) -> Self {
        Self {
            counts: Counts::default(),
            report: Report { traffic: vec![Tally::default(); groups], ..Report::default() },
            interval: Duration::from_millis(1),
            next_sample: Duration::ZERO,
        }
    }

    /// Call it before any change at `at`.
    pub(super) fn advance(&mut self, at: Duration, learned: impl FnOnce() -> Limits) {
        if self.next_sample >= at {
            return;
        }
        let limits = learned();
        let Report { history, learned, .. } = &mut self.report;
        while self.next_sample < at {
            history.push((self.next_sample, self.counts));
            learned.push((self.next_sample, limits));
            self.next_sample += self.interval;
            if history.len() == MAX_HISTORY {
                *history = history.iter().step_by(2).copied().collect();
                *learned = learned.iter().step_by(2).copied().collect();
                self.interval *= 2;
            }
        }
    }

    pub(super) fn refused(&mut self, is_opening: bool) {
        self.counts.rate_limited += 1;
        self.counts.rate_limited_after_opening += u64::from(!is_opening);
    }

    pub(super) fn ended(&mut self, caller: &Caller<'_>, end: Result<(), StopReason>, at: Duration) {
        let Self { counts, report, .. } = self;
        report.elapsed = at;
        match end {
            Ok(()) => {
                counts.finished += 1;
                report.latencies.push(at - caller.start);
            }
            Err(reason) => {
                counts.stopped += 1;
                *report.stops.entry(reason.as_str()).or_default() += 1;
            }
        }
        let healthy = caller.is_healthy.then_some(&mut report.healthy);
        for tally in healthy.into_iter().chain([&mut report.traffic[caller.group]]) {
            tally.calls += 1;
            tally.finished += u64::from(end.is_ok());
            tally.waited += caller.first_send.unwrap_or(at) - caller.start;
        }
    }

    pub(super) fn finish(&mut self) -> Report {
        let mut report = std::mem::take(&mut self.report);
        report.counts = self.counts;
        report.history.push((report.elapsed, self.counts));
        report.latencies.sort_unstable();
        report
    }
}
