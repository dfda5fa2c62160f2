//! The simulated server: its limits, then a queue and workers on the capture timeline.

mod dialect;
mod limiter;

use std::collections::VecDeque;
use std::time::Duration;

use limiter::Limiter;
pub(super) use limiter::Room;

use super::answer::{Answer, HeaderList, Response};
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
    times: CaptureTimes,
    /// Each replica's limiters.
    replicas: Vec<Vec<Limiter<'a>>>,
    queue: VecDeque<Job>,
    busy_workers: u32,
    /// How many captures each call has had.
    captures: Vec<u32>,
}

impl<'a> Server<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64) -> Self {
        let replicas = (0..plan.replicas).map(|replica| {
            let phase = |index| Dice::new(seed, Purpose::Phase, index, replica);
            let limits = plan.limits.iter().zip(0..);
            limits.map(|(limit, index)| Limiter::new(limit, phase(index))).collect()
        });
        Self {
            plan,
            times: CaptureTimes::default(),
            replicas: replicas.collect(),
            queue: VecDeque::new(),
            busy_workers: 0,
            captures: vec![0; plan.calls() as usize],
        }
    }

    pub(super) fn receive(&mut self, request: Request, world: &mut World<'_>) {
        let (at, incident) = (world.at, Self::incident(request, world));
        let fault = incident.map(|incident| incident.fault);
        if fault == Some(Fault::Refused) {
            return answer(request, Answer::Refused, HeaderList::new(), at, world);
        }
        let refusal = self.apply_limits(request, world);
        let advertised = dialect::advertise(self.limiters(request, world).map(|it| &*it), at);
        if let Some(refusal) = refusal {
            world.report.counts.rate_limited += 1;
            world.report.counts.rate_limited_after_opening += u64::from(!request.is_opening);
            answer(request, refusal.into(), advertised, at, world);
        } else if let Some(Fault::Response(status, body)) = fault {
            let response = Response::new(status, incident.and_then(|it| it.retry_after), body);
            self.limiters(request, world).for_each(Limiter::release);
            answer(request, response.into(), advertised, at, world);
        } else {
            let timeline = Timeline::synchronous(self.times, now(at));
            let job = Job { request, arrived: at, timeline, fault, advertised };
            if self.has_idle_worker() {
                return self.work(job, world);
            }
            self.queue.push_back(job);
            world.agenda.add(at + self.times.work, Event::Expiry);
        }
    }

    pub(super) fn end_work(&mut self, request: Request, world: &mut World<'_>) {
        self.limiters(request, world).for_each(Limiter::release);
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
            self.limiters(job.request, world).for_each(Limiter::release);
            answer(job.request, timeout.into(), job.advertised, world.at, world);
        }
    }

    /// The first incident that strikes the request.
    pub(super) fn incident<'w>(request: Request, world: &World<'w>) -> Option<&'w Incident> {
        let mut dice = world.dice(Purpose::Incident, request);
        let route = world.caller(request.call).route;
        // Each incident is drawn for, on or not, so that its draw is the same at any time.
        world.plan.incidents.iter().find(|incident| {
            dice.chance(incident.share)
                && incident.is_on(world.at)
                && incident.covers(request.call, route, world.seed)
        })
    }

    /// When every limit will have room for a request.
    pub(super) fn room(&mut self, request: Request, world: &World<'_>) -> Room {
        let rooms = self.limiters(request, world).map(|limiter| {
            limiter.advance(world.at);
            limiter.room_for_request(world.caller(request.call).cost)
        });
        rooms.max().unwrap_or(Room::Now)
    }

    pub(super) fn has_idle_worker(&self) -> bool {
        self.plan.workers.is_none_or(|workers| self.busy_workers < workers)
    }

    /// The time that a call's next capture needs.
    pub(super) fn work_time(&self, call: u32, world: &World<'_>) -> Duration {
        Dice::new(world.seed, Purpose::Work, call, self.captures[call as usize])
            .within(self.plan.fetch)
    }

    /// Those of the request's replica that cover its route.
    fn limiters(
        &mut self,
        request: Request,
        world: &World<'_>,
    ) -> impl Iterator<Item = &mut Limiter<'a>> {
        let replica = world.dice(Purpose::Replica, request).below(self.replicas.len() as u64);
        let route = world.caller(request.call).route;
        self.replicas[replica as usize].iter_mut().filter(|it| route.contains(&it.limit.only))
    }

    /// Counts a request against every limit, or else the limit with the longest wait refuses it.
    fn apply_limits(&mut self, request: Request, world: &World<'_>) -> Option<Response> {
        let (fits, cost) =
            (self.room(request, world) == Room::Now, world.caller(request.call).cost);
        let mut refuser = None;
        for limiter in self.limiters(request, world) {
            let is_full = !fits && limiter.room_for_request(cost) != Room::Now;
            if fits || limiter.limit.counts_refusals {
                limiter.count(cost);
            }
            if is_full {
                // The wait is read after counting, so that a hint is true even where refusals count.
                let room = limiter.room_for_request(cost);
                if refuser.is_none_or(|(_, longest)| room > longest) {
                    refuser = Some((limiter.limit, room));
                }
            }
        }
        refuser.map(|(limit, room)| dialect::refusal(limit, room, world.at))
    }

    /// A worker holds a job until its result or its timeout, whether or not the client still waits.
    fn work(&mut self, mut job: Job, world: &mut World<'_>) {
        let result = world.at + self.work_time(job.request.call, world);
        let captures = &mut self.captures[job.request.call as usize];
        world.report.counts.duplicate_captures += u64::from(*captures > 0);
        *captures += 1;
        self.busy_workers += 1;

        job.timeline.handle(CaptureEvent::WorkerStarted, now(world.at));
        let mut ends = job.arrived + self.times.work + self.times.classification;
        if job.fault != Some(Fault::Stuck) {
            job.timeline.handle(CaptureEvent::Result, now(result));
            ends = ends.min(result);
        }
        let outcome = match (job.timeline.poll(now(ends)), job.fault) {
            (_, Some(Fault::Reset)) => Answer::Reset,
            (CaptureState::TimedOut(timeout), _) => timeout.into(),
            (_, Some(Fault::InternalError)) => {
                Response::new(500, None, r#"{"_tag":"InternalError"}"#).into()
            }
            _ => Response::new(200, None, "").into(),
        };
        world.agenda.add(ends, Event::WorkEnds(job.request));
        answer(job.request, outcome, job.advertised, ends, world);
    }
}

fn answer(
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
