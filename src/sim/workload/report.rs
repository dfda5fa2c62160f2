//! What a run measures.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::caller::Caller;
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
    /// The time from a call's start within which 19 in 20 ended, finished or not.
    pub p95: Duration,
    /// The time within which all did.
    pub slowest: Duration,
    waited: Duration,
}

impl Tally {
    fn of<'a>(callers: impl Iterator<Item = &'a Caller<'a>>) -> Self {
        let (mut tally, mut times) = (Self::default(), Vec::new());
        for caller in callers {
            let end = caller.end.unwrap_or(caller.start);
            tally.calls += 1;
            tally.finished += u64::from(caller.is_finished);
            tally.waited += caller.first_send.unwrap_or(end) - caller.start;
            tally.slowest = tally.slowest.max(end - caller.start);
            times.push(end - caller.start);
        }
        if let Some(rank) = (times.len() * 19).div_ceil(20).checked_sub(1) {
            tally.p95 = *times.select_nth_unstable(rank).1;
        }
        tally
    }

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
    /// The bystanders: every call that is not troubled.
    pub healthy: Tally,
    /// The calls of `troubled` traffic, and those in an incident's streak.
    pub troubled: Tally,
    /// The calls of each entry of the workload's `traffic`.
    pub traffic: Vec<Tally>,
    /// Of the finished calls, in ascending order.
    latencies: Vec<Duration>,
}

impl Report {
    /// The time from start to answer, waits included, within which `percent` of the finished calls
    /// ended. `None` if no call finished.
    pub fn latency(&self, percent: f64) -> Option<Duration> {
        let rank = (percent * self.latencies.len() as f64 / 100.0).ceil() as usize;
        self.latencies.get(rank.min(self.latencies.len()).saturating_sub(1)).copied()
    }

    /// Extends the history up to `at`. Call it before any change at that instant.
    pub(super) fn advance(&mut self, at: Duration, learned: impl Fn() -> Limits) {
        let mut limits = None;
        loop {
            let interval = self.history.get(1).map_or(Duration::from_millis(1), |(at, _)| *at);
            let next = interval * self.history.len() as u32;
            if next >= at {
                return;
            }
            self.history.push((next, self.counts));
            self.learned.push((next, *limits.get_or_insert_with(&learned)));
            if self.history.len() == MAX_HISTORY {
                self.history = self.history.iter().step_by(2).copied().collect();
                self.learned = self.learned.iter().step_by(2).copied().collect();
            }
        }
    }

    pub(super) fn ended(&mut self, outcome: Result<(), StopReason>, at: Duration) {
        self.elapsed = at;
        match outcome {
            Ok(()) => self.counts.finished += 1,
            Err(reason) => {
                self.counts.stopped += 1;
                *self.stops.entry(reason.as_str()).or_default() += 1;
            }
        }
    }

    pub(super) fn finish(mut self, callers: &[Caller<'_>], entries: usize) -> Self {
        self.history.push((self.elapsed, self.counts));
        self.healthy = Tally::of(callers.iter().filter(|caller| !caller.is_troubled));
        self.troubled = Tally::of(callers.iter().filter(|caller| caller.is_troubled));
        let mut by_entry = vec![Vec::new(); entries];
        callers.iter().for_each(|caller| by_entry[caller.entry].push(caller));
        self.traffic = by_entry.into_iter().map(|entry| Tally::of(entry.into_iter())).collect();
        let finished = callers.iter().filter(|caller| caller.is_finished);
        self.latencies = finished.filter_map(|caller| Some(caller.end? - caller.start)).collect();
        self.latencies.sort_unstable();
        self
    }
}
