//! The server's side of a fetch's deadline.

use std::time::Duration;

use crate::Policy;
use crate::base::time::{MILLISECOND, Nanos, Now, Tick, nanos};

const CAPACITY_RETRY_AFTER: Duration = Duration::from_secs(5);

/// How long a capture may take. The default is that of [`Policy::expand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaptureTimes {
    /// From the epoch to expiry: 150 s by default.
    pub work: Duration,
    /// The time after expiry in which a synchronous timeout is classified: 5 s by default.
    pub classification: Duration,
}

impl Default for CaptureTimes {
    fn default() -> Self {
        let ends =
            Policy::expand().settings().server_deadline.expect("the expand policy has a deadline");
        Self {
            work: Duration::from_nanos(ends.work_ends),
            classification: Duration::from_nanos(ends.classification_ends - ends.work_ends),
        }
    }
}

/// Something that happened to a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CaptureEvent {
    /// A worker, or a batch's child, started: the first or a replacement.
    WorkerStarted,
    /// A worker was lost. That neither moves the epoch nor undoes its start.
    WorkerLost,
    /// The result is ready.
    Result,
    /// The classification found that the fetch never left the queue.
    ClassifiedQueueOnly,
    /// The classification gave any other answer.
    ClassifiedOther,
    /// The classification failed.
    ClassificationFailed,
}

/// Where a capture stands. `Done` and `TimedOut` are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureState {
    /// The fetch is queued or at work, and has not expired.
    Capturing {
        /// Until expiry. Poll again then.
        delay: Duration,
    },
    /// A synchronous fetch has expired: classify it. A result can still win.
    Classifying {
        /// Until the timeout is issued with no classification. Poll again then.
        delay: Duration,
    },
    /// A batched item has expired and no child has started. Only an event moves it on.
    Pending,
    /// The result won: deliver it.
    Done,
    /// Answer with this timeout.
    TimedOut(CaptureTimeout),
}

/// The answer to a capture that ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaptureTimeout {
    queue_only: bool,
    work: Nanos,
}

impl CaptureTimeout {
    /// 529 if the fetch is proven never to have left the queue in time, else 504.
    pub fn status(self) -> u16 {
        if self.queue_only { 529 } else { 504 }
    }

    /// `FetchCapacityTimeout` with 529, `FetchCaptureTimeout` with 504.
    pub fn tag(self) -> &'static str {
        if self.queue_only { "FetchCapacityTimeout" } else { "FetchCaptureTimeout" }
    }

    /// The body's `timeoutMs`: the configured [`work`](CaptureTimes::work), never what remains.
    pub fn timeout_ms(self) -> u64 {
        self.work / MILLISECOND
    }

    /// The `Retry-After` header: 5 s with 529, none with 504.
    pub fn retry_after(self) -> Option<Duration> {
        self.queue_only.then_some(CAPACITY_RETRY_AFTER)
    }

    /// The JSON body for a fetch of `url`.
    pub fn body(self, url: &str) -> String {
        serde_json::json!({"_tag": self.tag(), "url": url, "timeoutMs": self.timeout_ms()})
            .to_string()
    }
}

/// One capture's deadline as the server keeps it, for mocks, simulators, and services that make the
/// same promise.
///
/// [`handle`](Self::handle) takes what happened, and [`poll`](Self::poll) says where that leaves
/// the capture. A poll can issue the timeout, so hand in an instant's events before polling it.
///
/// ```
/// use redial::Now;
/// use redial::expand::{CaptureEvent, CaptureState, CaptureTimes, Timeline};
/// use std::time::Duration;
///
/// let epoch = Now::from_nanos(0, 0);
/// let mut timeline = Timeline::synchronous(CaptureTimes::default(), epoch);
///
/// let expiry = epoch + Duration::from_secs(150);
/// assert_eq!(timeline.poll(expiry), CaptureState::Classifying { delay: Duration::from_secs(5) });
///
/// timeline.handle(CaptureEvent::ClassifiedQueueOnly, expiry);
/// let CaptureState::TimedOut(timeout) = timeline.poll(expiry) else { panic!("it is classified") };
/// assert_eq!((timeout.status(), timeout.timeout_ms()), (529, 150_000));
/// ```
#[derive(Clone, Debug)]
pub struct Timeline {
    work: Nanos,
    expiry: Tick,
    /// `None` for a batched item, which has no classification.
    classification_ends: Option<Tick>,
    clock: Tick,
    started_in_time: bool,
    end: Option<CaptureState>,
}

impl Timeline {
    /// A synchronous fetch, whose `epoch` is set before its dispatch.
    pub fn synchronous(times: CaptureTimes, epoch: Now) -> Self {
        let timeline = Self::batched(times, epoch);
        let ends = timeline.expiry.saturating_add(nanos(times.classification));
        Self { classification_ends: Some(ends), ..timeline }
    }

    /// An item of a batch, whose `epoch` is its child's dispatch.
    pub fn batched(times: CaptureTimes, epoch: Now) -> Self {
        let work = nanos(times.work);
        Self {
            work,
            expiry: epoch.tick.saturating_add(work),
            classification_ends: None,
            clock: epoch.tick,
            started_in_time: false,
            end: None,
        }
    }

    /// Takes an event that happened `at` that time, which may be before the last poll.
    ///
    /// It ignores all events after the end, and a classification before expiry or of a batched item.
    pub fn handle(&mut self, event: CaptureEvent, at: Now) {
        at.advance(&mut self.clock);
        if self.end.is_none() {
            self.started_in_time |= event == CaptureEvent::WorkerStarted && at.tick < self.expiry;
            self.end = self.ended_by(event, at.tick);
        }
    }

    /// Where the capture stands, with the timeout issued if it is due.
    pub fn poll(&mut self, now: Now) -> CaptureState {
        let now = now.advance(&mut self.clock).tick;
        let until = |end: Tick| Duration::from_nanos(end - now);
        match (self.end, self.classification_ends) {
            (Some(end), _) => end,
            _ if now < self.expiry => CaptureState::Capturing { delay: until(self.expiry) },
            (_, Some(ends)) if now < ends => CaptureState::Classifying { delay: until(ends) },
            (_, None) if !self.started_in_time => CaptureState::Pending,
            _ => *self.end.insert(self.timeout(false)),
        }
    }

    fn ended_by(&self, event: CaptureEvent, at: Tick) -> Option<CaptureState> {
        use CaptureEvent::*;

        if at < self.expiry {
            return (event == Result).then_some(CaptureState::Done);
        }
        let queue_only = match (self.classification_ends, event) {
            (Some(ends), _) if at > ends => false,
            (Some(_), Result) => return Some(CaptureState::Done),
            (Some(_), WorkerStarted | WorkerLost) => return None,
            (Some(_), ClassifiedQueueOnly) => !self.started_in_time,
            (Some(_), ClassifiedOther | ClassificationFailed) => false,
            (None, _) if self.started_in_time => false,
            (None, WorkerStarted) => true,
            // A child has run, though its start was never reported.
            (None, Result) => false,
            (None, _) => return None,
        };
        Some(self.timeout(queue_only))
    }

    fn timeout(&self, queue_only: bool) -> CaptureState {
        CaptureState::TimedOut(CaptureTimeout { queue_only, work: self.work })
    }
}
