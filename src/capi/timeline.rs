//! The server's side of a fetch's deadline.

use std::ffi::c_char;
use std::time::Duration;

use super::basics::{redial_bytes, redial_now, redial_text};
use super::boundary::{Growable, exclusive, fill, free, give, guard, output, read, shared, text};
use super::codes::{REDIAL_ERR_ARGUMENT, redial_result};
use crate::base::time::nanos;
use crate::expand::{CaptureEvent, CaptureState, CaptureTimeout, CaptureTimes, Timeline};

/// One capture's deadline as the Expand server keeps it, for mocks, simulators, and services that
/// make the same promise. It may move between threads, but only one may use it at a time.
pub struct redial_timeline {
    timeline: Timeline,
    timeout: Option<CaptureTimeout>,
}

/// Which kind of capture: a `REDIAL_TIMELINE_*`.
pub type redial_timeline_kind = i32;
/// A synchronous fetch, whose epoch is set before its dispatch.
pub const REDIAL_TIMELINE_SYNCHRONOUS: redial_timeline_kind = 1;
/// An item of a batch, whose epoch is its child's dispatch. It has no classification.
pub const REDIAL_TIMELINE_BATCHED: redial_timeline_kind = 2;

/// Something that happened to a capture: a `REDIAL_EVENT_*`.
pub type redial_capture_event = i32;
/// A worker, or a batch's child, started: the first or a replacement.
pub const REDIAL_EVENT_WORKER_STARTED: redial_capture_event = 1;
/// A worker was lost. That neither moves the epoch nor undoes its start.
pub const REDIAL_EVENT_WORKER_LOST: redial_capture_event = 2;
/// The result is ready.
pub const REDIAL_EVENT_RESULT: redial_capture_event = 3;
/// The classification found that the fetch never left the queue.
pub const REDIAL_EVENT_CLASSIFIED_QUEUE_ONLY: redial_capture_event = 4;
/// The classification gave any other answer.
pub const REDIAL_EVENT_CLASSIFIED_OTHER: redial_capture_event = 5;
/// The classification failed.
pub const REDIAL_EVENT_CLASSIFICATION_FAILED: redial_capture_event = 6;

/// Where a capture stands: a `REDIAL_CAPTURE_*`. DONE and TIMED_OUT are final.
pub type redial_capture_state = i32;
/// The fetch is queued or at work, and has not expired.
pub const REDIAL_CAPTURE_CAPTURING: redial_capture_state = 1;
/// A synchronous fetch has expired: classify it. A result can still win.
pub const REDIAL_CAPTURE_CLASSIFYING: redial_capture_state = 2;
/// A batched item has expired and no child has started. Only an event moves it on.
pub const REDIAL_CAPTURE_PENDING: redial_capture_state = 3;
/// The result won: deliver it.
pub const REDIAL_CAPTURE_DONE: redial_capture_state = 4;
/// Answer with the timeout.
pub const REDIAL_CAPTURE_TIMED_OUT: redial_capture_state = 5;

/// How long a capture may take.
#[repr(C)]
pub struct redial_capture_times {
    /// Set it to `sizeof(redial_capture_times)`.
    pub size: usize,
    /// From the epoch to expiry.
    pub work_ns: u64,
    /// The time after expiry in which a synchronous timeout is classified.
    pub classification_ns: u64,
}

unsafe impl Growable for redial_capture_times {}

/// The answer to a poll of a timeline. Fields that don't apply to its `state` are 0.
#[repr(C)]
#[derive(Default)]
pub struct redial_capture {
    /// Set it to `sizeof(redial_capture)`.
    pub size: usize,
    /// Where the capture stands.
    pub state: redial_capture_state,
    /// TIMED_OUT: 529 if the fetch is proven never to have left the queue in time, else 504.
    pub status: i32,
    /// CAPTURING and CLASSIFYING: the time until the next poll.
    pub delay_ns: u64,
    /// TIMED_OUT: the body's `_tag`. The bytes are static.
    pub tag: redial_bytes,
    /// TIMED_OUT: the body's `timeoutMs`, so in milliseconds. The configured time, never what remains.
    pub timeout_ms: u64,
    /// TIMED_OUT: the Retry-After header, if `has_retry_after`.
    pub retry_after_ns: u64,
    /// TIMED_OUT: the answer has a Retry-After header.
    pub has_retry_after: bool,
}

unsafe impl Growable for redial_capture {}

/// Reads the times of the "expand" policy: 150 s and 5 s.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_capture_times_default(
    out: *mut redial_capture_times,
) -> redial_result {
    guard(|| {
        fill(out, || {
            let CaptureTimes { work, classification } = CaptureTimes::default();
            let (work_ns, classification_ns) = (nanos(work), nanos(classification));
            Ok(redial_capture_times { size: 0, work_ns, classification_ns })
        })
    })
}

/// Starts a timeline. Nothing moves its epoch. `times` may be NULL, for the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_timeline_new(
    kind: redial_timeline_kind,
    times: *const redial_capture_times,
    epoch: redial_now,
    out: *mut *mut redial_timeline,
) -> redial_result {
    output(out, || {
        let times = match times.is_null() {
            true => CaptureTimes::default(),
            false => read(times).map(|times| CaptureTimes {
                work: Duration::from_nanos(times.work_ns),
                classification: Duration::from_nanos(times.classification_ns),
            })?,
        };
        let timeline = match kind {
            REDIAL_TIMELINE_SYNCHRONOUS => Timeline::synchronous(times, epoch.into()),
            REDIAL_TIMELINE_BATCHED => Timeline::batched(times, epoch.into()),
            _ => return Err(REDIAL_ERR_ARGUMENT),
        };
        Ok(give(redial_timeline { timeline, timeout: None }))
    })
}

/// Takes an event that happened `at` that time, which may be before the last poll. It ignores all
/// events after the end, and a classification before expiry or of a batched item.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_timeline_handle(
    timeline: *mut redial_timeline,
    event: redial_capture_event,
    at: redial_now,
) -> redial_result {
    guard(|| {
        let event = match event {
            REDIAL_EVENT_WORKER_STARTED => CaptureEvent::WorkerStarted,
            REDIAL_EVENT_WORKER_LOST => CaptureEvent::WorkerLost,
            REDIAL_EVENT_RESULT => CaptureEvent::Result,
            REDIAL_EVENT_CLASSIFIED_QUEUE_ONLY => CaptureEvent::ClassifiedQueueOnly,
            REDIAL_EVENT_CLASSIFIED_OTHER => CaptureEvent::ClassifiedOther,
            REDIAL_EVENT_CLASSIFICATION_FAILED => CaptureEvent::ClassificationFailed,
            _ => return Err(REDIAL_ERR_ARGUMENT),
        };
        exclusive(timeline).map(|own| own.timeline.handle(event, at.into()))
    })
}

/// Says where the capture stands. A poll can issue the timeout, so hand in an instant's events
/// before polling it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_timeline_poll(
    timeline: *mut redial_timeline,
    now: redial_now,
    out: *mut redial_capture,
) -> redial_result {
    guard(|| fill(out, || Ok(exclusive(timeline)?.poll(now))))
}

impl redial_timeline {
    fn poll(&mut self, now: redial_now) -> redial_capture {
        let mut flat = redial_capture::default();
        (flat.state, flat.delay_ns) = match self.timeline.poll(now.into()) {
            CaptureState::Capturing { delay } => (REDIAL_CAPTURE_CAPTURING, nanos(delay)),
            CaptureState::Classifying { delay } => (REDIAL_CAPTURE_CLASSIFYING, nanos(delay)),
            CaptureState::Pending => (REDIAL_CAPTURE_PENDING, 0),
            CaptureState::Done => (REDIAL_CAPTURE_DONE, 0),
            CaptureState::TimedOut(timeout) => {
                self.timeout = Some(timeout);
                (flat.status, flat.timeout_ms) = (timeout.status().into(), timeout.timeout_ms());
                flat.tag = redial_bytes::new(Some(timeout.tag()));
                flat.retry_after_ns = timeout.retry_after().map_or(0, nanos);
                flat.has_retry_after = timeout.retry_after().is_some();
                (REDIAL_CAPTURE_TIMED_OUT, 0)
            }
        };
        flat
    }
}

/// Writes the JSON body of the timeout for a fetch of `url`. `*out` is "none" until a poll has
/// given `REDIAL_CAPTURE_TIMED_OUT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_timeline_body(
    timeline: *const redial_timeline,
    url: *const c_char,
    url_len: usize,
    out: *mut redial_text,
) -> redial_result {
    output(out, || {
        let (url, timeout) = (text(url, url_len)?, shared(timeline)?.timeout);
        Ok(timeout.map(|timeout| redial_text::new(timeout.body(url))).unwrap_or_default())
    })
}

/// Frees a timeline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_timeline_free(timeline: *mut redial_timeline) {
    free(timeline);
}
