//! The client under test: a real retrier for each process, driven as an event loop would.

use std::sync::Arc;
use std::time::Duration;

use super::Client;
use crate::base::woken::Woken;
use crate::sim::workload::answer::Answer;
use crate::sim::workload::dice::{Dice, Purpose};
use crate::sim::workload::plan::Plan;
use crate::sim::workload::report::Limits;
use crate::sim::workload::server::Server;
use crate::sim::workload::world::{Event, Request, World, now};
use crate::{Call, CallOptions, Failure, Policy, Retrier, Step, Usage};

/// One thing that happened to a call, from [`Workload::run_traced`](crate::sim::Workload::run_traced).
#[derive(Debug)]
#[non_exhaustive]
pub struct Trace<'a> {
    /// The time since the run began.
    pub at: Duration,
    /// The call's place in the order in which calls fall due, from 0.
    pub call: u32,
    /// Its method and URL; empty if its traffic has no `request`.
    pub request: String,
    /// How many sends the call has been granted.
    pub attempts: u32,
    /// What happened.
    pub event: TraceEvent<'a>,
    /// The figures of the call's process, just afterwards.
    pub usage: Usage,
}

/// What a [`Trace`] tells of.
#[derive(Debug)]
pub enum TraceEvent<'a> {
    /// The call was polled, and answered this.
    Step(&'a Step),
    /// It was given a response with this status and these headers.
    Response(u16, &'a [(String, String)]),
    /// Its attempt brought no response.
    Failure(Failure),
}

type Tracer<'a> = &'a mut dyn FnMut(&Trace<'_>);

pub struct Retriers<'a> {
    processes: Vec<Retrier>,
    /// Each call, from its start until its end.
    calls: Vec<Option<Box<Running>>>,
    woken: Arc<Woken>,
    tracer: Option<Tracer<'a>>,
}

struct Running {
    call: Call,
    /// A call has one timer. Polls on the agenda for any other instant are stale.
    next_poll: Option<Duration>,
}

impl<'a> Retriers<'a> {
    pub fn new(plan: &Plan, policy: &Policy, seed: u64, tracer: Option<Tracer<'a>>) -> Self {
        let seeds = (0..plan.processes).map(|it| Dice::new(seed, Purpose::Jitter, it, 0).any());
        let processes = seeds.map(|seed| Retrier::new(policy.clone(), seed)).collect();
        let calls = (0..plan.calls()).map(|_| None).collect();
        Self { processes, calls, woken: Arc::default(), tracer }
    }

    /// Polls a call, and does as it says.
    fn step(&mut self, call: u32, world: &mut World<'_>) {
        let Some(running) = &mut self.calls[call as usize] else { return };
        let step = running.call.poll(now(world.at));
        running.next_poll = None;
        if let Step::Wait { .. } = step {
            running.call.wake_with(&self.woken.waker(call.into()));
        }
        self.trace(call, TraceEvent::Step(&step), world);
        match step {
            Step::Send { timeout, .. } => {
                let request = world.send(call);
                world.agenda.add(world.at + timeout, Event::Reply(request, Answer::TimedOut));
            }
            Step::Wait { delay, .. } | Step::InFlight { delay, .. } => {
                self.poll_by(call, world.at + delay, world);
            }
            Step::Done => world.end(call, Ok(())),
            Step::Stop(stop) => world.end(call, Err(stop.reason())),
        }
        if world.caller(call).end.is_some() {
            self.calls[call as usize] = None;
        }
    }

    fn trace(&mut self, call: u32, event: TraceEvent<'_>, world: &World<'_>) {
        if let (Some(tracer), Some(running)) = (&mut self.tracer, &self.calls[call as usize]) {
            let (at, request) = (world.at, world.caller(call).request(call));
            let usage = self.processes[world.process(call)].usage(now(at));
            tracer(&Trace { at, call, request, attempts: running.call.attempts(), event, usage });
        }
    }

    fn poll_by(&mut self, call: u32, at: Duration, world: &mut World<'_>) {
        if let Some(running) = &mut self.calls[call as usize]
            && running.next_poll.is_none_or(|next| at < next)
        {
            running.next_poll = Some(at);
            world.agenda.add(at, Event::Poll(call));
        }
    }
}

impl Client for Retriers<'_> {
    fn start(&mut self, number: u32, world: &mut World<'_>) {
        let (caller, retrier) = (world.caller(number), &self.processes[world.process(number)]);
        let mut options = (CallOptions::new().idempotent(caller.is_idempotent()))
            .priority(caller.traffic.priority)
            .cost(caller.cost.into());
        if world.plan.described
            && let Some((method, url)) = caller.request(number).split_once(' ')
        {
            options = options.describe(retrier.policy(), &crate::Request::new(method, url));
        }
        let call = retrier.call(options, now(world.at));
        self.calls[number as usize] = Some(Box::new(Running { call, next_poll: None }));
        self.step(number, world);
    }

    fn poll(&mut self, call: u32, world: &mut World<'_>) {
        if self.calls[call as usize].as_ref().is_some_and(|it| it.next_poll == Some(world.at)) {
            self.step(call, world);
        }
    }

    /// Of an attempt's response and its timeout, the call takes the first and refuses the other.
    fn reply(&mut self, request: Request, answer: &Answer, world: &mut World<'_>) {
        let Request { call, attempt, .. } = request;
        let Some(running) = &mut self.calls[call as usize] else { return };
        if running.call.handle_reply(attempt, answer.reply(), now(world.at)).is_ok() {
            let event = answer.response().map_or_else(TraceEvent::Failure, |response| {
                TraceEvent::Response(response.status, &response.headers)
            });
            self.trace(call, event, world);
            self.step(call, world);
        }
    }

    fn give_up(&mut self, call: u32, world: &mut World<'_>) {
        let Some(running) = &mut self.calls[call as usize] else { return };
        running.call.cancel(now(world.at));
        self.step(call, world);
    }

    fn after_event(&mut self, _: &mut Server<'_>, world: &mut World<'_>) {
        while let Some(call) = self.woken.pop() {
            self.poll_by(call as u32, world.at, world);
        }
    }

    fn learned(&self, at: Duration) -> Limits {
        let all: Vec<_> = self.processes.iter().map(|retrier| retrier.usage(now(at))).collect();
        let caps = all.iter().filter_map(|usage| usage.learned_in_flight);
        Limits {
            rate: all.iter().filter_map(|usage| usage.learned_rate).reduce(|a, b| a + b),
            in_flight: caps.reduce(usize::saturating_add),
        }
    }
}
