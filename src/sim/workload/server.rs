//! The simulated server: a sliding window, then a queue and workers on the capture timeline.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use super::dice::{Dice, Purpose};
use super::plan::{Fault, Plan, RateLimit};
use super::report::Counts;
use super::run::{Event, now};
use crate::expand::{CaptureEvent, CaptureState, CaptureTimeout, CaptureTimes, Timeline};
use crate::sim::agenda::Agenda;
use crate::{Failure, Reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    pub call: u32,
    pub attempt: u32,
}

/// What comes of a request. A response that arrives at the instant of the timeout goes first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    Response { status: u16, retry_after: Option<Duration>, body: Cow<'static, str> },
    Refused,
    Reset,
    TimedOut,
}

struct Job {
    request: Request,
    arrived: Duration,
    timeline: Timeline,
    fault: Option<Fault>,
}

pub(super) struct Server<'a> {
    plan: &'a Plan,
    seed: u64,
    times: CaptureTimes,
    /// When the requests in the window arrived. It is not the retrier's window, which it checks.
    window: VecDeque<Duration>,
    queue: VecDeque<Job>,
    idle_workers: u32,
    /// How many captures each call has had.
    captures: Vec<u32>,
}

impl<'a> Server<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64) -> Self {
        Self {
            plan,
            seed,
            times: CaptureTimes::default(),
            window: VecDeque::new(),
            queue: VecDeque::new(),
            idle_workers: plan.server.workers.map_or(u32::MAX, |workers| workers.0),
            captures: vec![0; plan.calls() as usize],
        }
    }

    pub(super) fn receive(
        &mut self,
        request: Request,
        at: Duration,
        agenda: &mut Agenda<Event>,
        counts: &mut Counts,
    ) {
        let fault = self.fault(request, at);
        let refusal = if fault == Some(Fault::Refused) {
            Answer::Refused
        } else if let Some(wait) = self.take_slot(at) {
            counts.rate_limited += 1;
            Answer::response(429, Some(wait), r#"{"_tag":"TooManyRequests"}"#)
        } else if fault == Some(Fault::Unavailable) {
            Answer::response(503, None, r#"{"_tag":"ServiceUnavailable"}"#)
        } else {
            let timeline = Timeline::synchronous(self.times, now(at));
            let job = Job { request, arrived: at, timeline, fault };
            if self.idle_workers > 0 {
                self.idle_workers -= 1;
                self.work(job, at, agenda, counts);
            } else {
                self.queue.push_back(job);
                agenda.add(at + self.times.work, Event::Expiry);
            }
            return;
        };
        self.answer(request, refusal, at, agenda);
    }

    pub(super) fn free_worker(
        &mut self,
        at: Duration,
        agenda: &mut Agenda<Event>,
        counts: &mut Counts,
    ) {
        match self.queue.pop_front() {
            Some(job) => self.work(job, at, agenda, counts),
            None => self.idle_workers += 1,
        }
    }

    /// Classifies the oldest queued request, if it has expired.
    pub(super) fn expire(&mut self, at: Duration, agenda: &mut Agenda<Event>) {
        let Some(job) = self.queue.front_mut() else { return };
        job.timeline.handle(CaptureEvent::ClassifiedQueueOnly, now(at));
        if let CaptureState::TimedOut(timeout) = job.timeline.poll(now(at)) {
            let request = job.request;
            self.queue.pop_front();
            self.answer(request, timeout.into(), at, agenda);
        }
    }

    /// The first incident that strikes the request.
    fn fault(&self, Request { call, attempt }: Request, at: Duration) -> Option<Fault> {
        let mut dice = Dice::new(self.seed, Purpose::Incident, call, attempt);
        // Each incident is drawn for, on or not, so that its draw is the same at any time.
        let mut incidents = self.plan.incidents.iter();
        Some(incidents.find(|incident| dice.chance(incident.share) && incident.is_on(at))?.kind)
    }

    /// Counts a request in the window or, if that is full, says how long until it has room.
    fn take_slot(&mut self, at: Duration) -> Option<Duration> {
        let RateLimit { requests, per_ms } = self.plan.server.rate_limit?;
        if self.window.len() == requests.0 as usize {
            let wait = (self.window[0] + per_ms.0).saturating_sub(at);
            if !wait.is_zero() {
                return Some(wait);
            }
            self.window.pop_front();
        }
        self.window.push_back(at);
        None
    }

    /// A worker holds a job until its result or its timeout, whether or not the client still waits.
    fn work(
        &mut self,
        mut job: Job,
        at: Duration,
        agenda: &mut Agenda<Event>,
        counts: &mut Counts,
    ) {
        let captures = &mut self.captures[job.request.call as usize];
        let mut dice = Dice::new(self.seed, Purpose::Fetch, job.request.call, *captures);
        counts.duplicate_captures += u64::from(*captures > 0);
        *captures += 1;

        job.timeline.handle(CaptureEvent::WorkerStarted, now(at));
        let mut ends = job.arrived + self.times.work + self.times.classification;
        if job.fault != Some(Fault::Stuck) {
            let result = at + dice.within(self.plan.server.fetch_ms);
            job.timeline.handle(CaptureEvent::Result, now(result));
            ends = ends.min(result);
        }
        let answer = match (job.timeline.poll(now(ends)), job.fault) {
            (_, Some(Fault::Reset)) => Answer::Reset,
            (CaptureState::TimedOut(timeout), _) => timeout.into(),
            (_, Some(Fault::InternalError)) => {
                Answer::response(500, None, r#"{"_tag":"InternalError"}"#)
            }
            _ => Answer::response(200, None, ""),
        };
        agenda.add(ends, Event::WorkerFree);
        self.answer(job.request, answer, ends, agenda);
    }

    fn answer(&self, request: Request, answer: Answer, at: Duration, agenda: &mut Agenda<Event>) {
        let mut dice = Dice::new(self.seed, Purpose::Homeward, request.call, request.attempt);
        agenda.add(at + dice.within(self.plan.network_ms), Event::Reply(request, answer));
    }
}

impl Answer {
    fn response(
        status: u16,
        retry_after: Option<Duration>,
        body: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::Response { status, retry_after, body: body.into() }
    }

    /// Lends it to `take` as a client would see it, with `Retry-After` rounded up to seconds.
    pub(super) fn with_reply<T>(&self, take: impl FnOnce(Reply<'_>) -> T) -> T {
        match self {
            Self::Response { status, retry_after, body } => {
                let header = retry_after.map(|wait| {
                    ("Retry-After", wait.as_nanos().div_ceil(1_000_000_000).to_string())
                });
                take(Reply::response(*status, &header.as_slice(), body.as_bytes()))
            }
            Self::Refused => take(Failure::NotSent.into()),
            Self::Reset => take(Failure::Interrupted.into()),
            Self::TimedOut => take(Failure::TimedOut.into()),
        }
    }
}

impl From<CaptureTimeout> for Answer {
    fn from(timeout: CaptureTimeout) -> Self {
        Self::response(timeout.status(), timeout.retry_after(), timeout.body("https://example.com"))
    }
}
