//! The simulated server: its limits, then a queue and workers on the capture timeline.

mod answer;
mod dialect;
mod limiter;

use std::collections::VecDeque;
use std::time::Duration;

pub(super) use answer::Answer;
use answer::{HeaderList, Response};
use limiter::Limiter;
pub(super) use limiter::Room;

use super::dice::{Dice, Purpose};
use super::plan::{Fault, Incident, Plan};
use super::world::{Event, Request, World, now};
use crate::expand::{CaptureEvent, CaptureState, CaptureTimes, Timeline};

/// A request that the limits have let in.
struct Job {
    request: Request,
    arrived: Duration,
    timeline: Timeline,
    fault: Option<Fault>,
    advertised: HeaderList,
}

pub(super) struct Server<'a> {
    plan: &'a Plan,
    seed: u64,
    times: CaptureTimes,
    limiters: Vec<Limiter<'a>>,
    queue: VecDeque<Job>,
    busy_workers: u32,
    /// How many captures each call has had.
    captures: Vec<u32>,
}

impl<'a> Server<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64) -> Self {
        let limiters = (plan.server.limits().iter().zip(0..))
            .map(|(limit, index)| Limiter::new(limit, Dice::new(seed, Purpose::Phase, index, 0)));
        Self {
            plan,
            seed,
            times: CaptureTimes::default(),
            limiters: limiters.collect(),
            queue: VecDeque::new(),
            busy_workers: 0,
            captures: vec![0; plan.calls() as usize],
        }
    }

    pub(super) fn receive(&mut self, request: Request, world: &mut World<'_>) {
        let at = world.at;
        let fault = self.incident(request, at).map(|incident| incident.kind);
        if fault == Some(Fault::Refused) {
            return self.answer(request, Answer::Refused, HeaderList::new(), at, world);
        }
        let refusal = self.apply_limits(world.callers.get(request.call).cost, at);
        let advertised = dialect::advertise(&self.limiters, at);
        let response = match (refusal, fault) {
            (Some(refusal), _) => {
                world.recorder.refused(request.is_opening);
                refusal
            }
            (_, Some(Fault::Unavailable)) => {
                Response::new(503, None, r#"{"_tag":"ServiceUnavailable"}"#)
            }
            (_, Some(Fault::Throttled)) => Response::new(429, None, ""),
            _ => {
                let timeline = Timeline::synchronous(self.times, now(at));
                return self.take(Job { request, arrived: at, timeline, fault, advertised }, world);
            }
        };
        self.answer(request, response.into(), advertised, at, world);
    }

    pub(super) fn free_worker(&mut self, world: &mut World<'_>) {
        self.busy_workers -= 1;
        if let Some(job) = self.queue.pop_front() {
            self.work(job, world);
        }
    }

    /// Classifies the oldest queued request, if it has expired.
    pub(super) fn expire(&mut self, world: &mut World<'_>) {
        let Some(job) = self.queue.front_mut() else { return };
        job.timeline.handle(CaptureEvent::ClassifiedQueueOnly, now(world.at));
        if let CaptureState::TimedOut(timeout) = job.timeline.poll(now(world.at))
            && let Some(job) = self.queue.pop_front()
        {
            self.answer(job.request, timeout.into(), job.advertised, world.at, world);
        }
    }

    /// The first incident that strikes the request.
    pub(super) fn incident(&self, request: Request, at: Duration) -> Option<&'a Incident> {
        let mut dice = Dice::new(self.seed, Purpose::Incident, request.call, request.attempt);
        // Each incident is drawn for, on or not, so that its draw is the same at any time.
        self.plan.incidents.iter().find(|incident| {
            dice.chance(incident.share)
                && incident.is_on(at)
                && incident.singles_out(request.call, self.seed).unwrap_or(true)
        })
    }

    /// When every limit will have room for a request.
    pub(super) fn room(&mut self, cost: u32, at: Duration) -> Room {
        let unanswered = u64::from(self.busy_workers) + self.queue.len() as u64;
        let rooms = self.limiters.iter_mut().map(|limiter| {
            limiter.advance(at, unanswered);
            limiter.room_for_request(cost)
        });
        rooms.max().unwrap_or(Room::Now)
    }

    pub(super) fn has_idle_worker(&self) -> bool {
        self.plan.server.workers.is_none_or(|workers| self.busy_workers < workers.0)
    }

    /// The time that a call's next capture needs.
    pub(super) fn fetch_time(&self, call: u32) -> Duration {
        Dice::new(self.seed, Purpose::Fetch, call, self.captures[call as usize])
            .within(self.plan.server.fetch_ms)
    }

    /// Counts a request against every limit, or else the limit with the longest wait refuses it.
    fn apply_limits(&mut self, cost: u32, at: Duration) -> Option<Response> {
        let fits = self.room(cost, at) == Room::Now;
        let mut refuser = None;
        for limiter in &mut self.limiters {
            let is_full = limiter.room_for_request(cost) != Room::Now;
            if fits || limiter.limit.counts_refusals {
                limiter.count(cost);
            }
            // The wait is read after counting, so that a hint is true even where refusals count.
            let room = limiter.room_for_request(cost);
            if is_full && refuser.is_none_or(|(_, longest)| room > longest) {
                refuser = Some((limiter.limit, room));
            }
        }
        refuser.map(|(limit, room)| dialect::refusal(limit, room, at))
    }

    fn take(&mut self, job: Job, world: &mut World<'_>) {
        if self.has_idle_worker() {
            self.work(job, world);
        } else {
            self.queue.push_back(job);
            world.agenda.add(world.at + self.times.work, Event::Expiry);
        }
    }

    /// A worker holds a job until its result or its timeout, whether or not the client still waits.
    fn work(&mut self, mut job: Job, world: &mut World<'_>) {
        let result = world.at + self.fetch_time(job.request.call);
        let captures = &mut self.captures[job.request.call as usize];
        world.recorder.counts.duplicate_captures += u64::from(*captures > 0);
        *captures += 1;
        self.busy_workers += 1;

        job.timeline.handle(CaptureEvent::WorkerStarted, now(world.at));
        let mut ends = job.arrived + self.times.work + self.times.classification;
        if job.fault != Some(Fault::Stuck) {
            job.timeline.handle(CaptureEvent::Result, now(result));
            ends = ends.min(result);
        }
        let answer = match (job.timeline.poll(now(ends)), job.fault) {
            (_, Some(Fault::Reset)) => Answer::Reset,
            (CaptureState::TimedOut(timeout), _) => timeout.into(),
            (_, Some(Fault::InternalError)) => {
                Response::new(500, None, r#"{"_tag":"InternalError"}"#).into()
            }
            _ => Response::new(200, None, "").into(),
        };
        world.agenda.add(ends, Event::WorkerFree);
        self.answer(job.request, answer, job.advertised, ends, world);
    }

    fn answer(
        &self,
        request: Request,
        mut answer: Answer,
        advertised: HeaderList,
        leaves: Duration,
        world: &mut World<'_>,
    ) {
        if let Answer::Response(response) = &mut answer
            && !advertised.is_empty()
        {
            response.headers.extend(advertised);
            response.headers.push(("date".into(), dialect::date(leaves)));
        }
        let arrives = leaves + world.delay(Purpose::Homeward, request);
        world.agenda.add(arrives, Event::Reply(request, answer));
    }
}
