//! The client under test: a real retrier for each process, driven as an event loop would.

use std::time::Duration;

use super::dice::{Dice, Purpose};
use super::plan::Plan;
use super::report::Limits;
use super::run::Client;
use super::server::{Answer, Server};
use super::trace::{Trace, TraceEvent};
use super::world::{Event, Request, World, now};
use crate::sim::bells::Bells;
use crate::{Call, CallOptions, Policy, Retrier, Step};

pub(super) type Tracer<'a> = &'a mut dyn FnMut(&Trace<'_>);

pub(super) struct Retriers<'a> {
    processes: Vec<Process>,
    /// Each call, from its start until its end.
    calls: Vec<Option<Box<Running>>>,
    bells: Bells,
    tracer: Option<Tracer<'a>>,
}

struct Process {
    retrier: Retrier,
    has_had_reply: bool,
}

struct Running {
    call: Call,
    /// A call has one timer. Polls on the agenda for any other instant are stale.
    next_poll: Option<Duration>,
}

impl<'a> Retriers<'a> {
    pub(super) fn new(plan: &Plan, policy: &Policy, seed: u64, tracer: Option<Tracer<'a>>) -> Self {
        let processes = (0..plan.processes.0).map(|number| Process {
            retrier: Retrier::new(
                policy.clone(),
                Dice::new(seed, Purpose::Retrier, number, 0).any(),
            ),
            has_had_reply: false,
        });
        let calls = (0..plan.calls()).map(|_| None).collect();
        Self { processes: processes.collect(), calls, bells: Bells::new(), tracer }
    }

    /// Calls are dealt out to the processes in turn.
    fn process_of(&mut self, call: u32) -> &mut Process {
        let index = call as usize % self.processes.len();
        &mut self.processes[index]
    }

    /// Polls a call, and does as it says.
    fn step(&mut self, call: u32, world: &mut World<'_>) {
        let Some(running) = &mut self.calls[call as usize] else { return };
        let step = running.call.poll(now(world.at));
        running.next_poll = None;
        if let Step::Wait { .. } = step {
            running.call.wake_with(&self.bells.waker(call as usize));
        }
        self.trace(call, TraceEvent::Step(&step), world.at);
        match step {
            Step::Send { attempt, timeout, .. } => {
                let is_opening = !self.process_of(call).has_had_reply;
                let request = Request { call, attempt, is_opening };
                world.send(request);
                world.agenda.add(world.at + timeout, Event::Reply(request, Answer::TimedOut));
            }
            Step::Wait { delay, .. } | Step::InFlight { delay, .. } => {
                self.poll_by(call, world.at + delay, world);
            }
            Step::Done => world.end(call, Ok(())),
            Step::Stop(stop) => world.end(call, Err(stop.reason())),
        }
        if world.callers.get(call).has_ended {
            self.calls[call as usize] = None;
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

    fn trace(&mut self, call: u32, event: TraceEvent<'_>, at: Duration) {
        if let (Some(tracer), Some(running)) = (&mut self.tracer, &self.calls[call as usize]) {
            let usage = self.processes[call as usize % self.processes.len()].retrier.usage(now(at));
            tracer(&Trace { at, call, attempts: running.call.attempts(), event, usage });
        }
    }
}

impl Client for Retriers<'_> {
    fn start(&mut self, number: u32, world: &mut World<'_>) {
        let caller = world.callers.get(number);
        let options = CallOptions::new().idempotent(caller.traffic.idempotent);
        let options = options.priority(caller.traffic.priority).cost(caller.cost.into());
        let call = self.process_of(number).retrier.call(options, now(world.at));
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
            self.process_of(call).has_had_reply = true;
            let event = answer.response().map_or_else(TraceEvent::Failure, |response| {
                TraceEvent::Response(response.status, &response.headers)
            });
            self.trace(call, event, world.at);
            self.step(call, world);
        }
    }

    fn give_up(&mut self, call: u32, world: &mut World<'_>) {
        let Some(running) = &mut self.calls[call as usize] else { return };
        running.call.cancel(now(world.at));
        self.step(call, world);
    }

    fn settle(&mut self, _: &mut Server<'_>, world: &mut World<'_>) {
        while let Some(call) = self.bells.next_woken() {
            self.poll_by(call as u32, world.at, world);
        }
    }

    fn learned(&self, at: Duration) -> Limits {
        let all: Vec<_> = self.processes.iter().map(|it| it.retrier.usage(now(at))).collect();
        Limits {
            rate: all.iter().filter_map(|usage| usage.learned_rate).reduce(|a, b| a + b),
            in_flight: all
                .iter()
                .filter_map(|usage| usage.learned_in_flight)
                .reduce(usize::saturating_add),
        }
    }
}
