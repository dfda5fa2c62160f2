//! The closed loop: real retriers on one side of a network, and the server on the other.

use std::time::Duration;

use super::backlog::{self, Backlog};
use super::dice::{Dice, Purpose};
use super::plan::{Plan, Span};
use super::report::{Counts, Recorder, Report};
use super::server::{Answer, Request, Server};
use crate::sim::agenda::{Agenda, DEFAULT_START, Overrun};
use crate::{Call, CallOptions, Now, Policy, Retrier, Step};

/// In the order in which they happen at one instant. A call's number is its place among the starts.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// The oldest request in the server's queue may have run out of time.
    Expiry,
    WorkerFree,
    Arrival(Request),
    Reply(Request, Answer),
    Poll(u32),
    Start(u32),
}

struct Caller {
    start: Duration,
    idempotent: bool,
    /// From its first poll until its end.
    call: Option<Box<Call>>,
}

struct Process {
    retrier: Retrier,
    backlog: Backlog,
}

struct Run<'a> {
    plan: &'a Plan,
    seed: u64,
    callers: Vec<Caller>,
    processes: Vec<Process>,
    agenda: Agenda<Event>,
    recorder: Recorder,
    observe: &'a mut dyn FnMut(&Counts),
}

pub(super) fn run(
    plan: &Plan,
    policy: &Policy,
    seed: u64,
    observe: &mut dyn FnMut(&Counts),
) -> Result<Report, Overrun> {
    let process = |number| Process {
        retrier: Retrier::new(policy.clone(), Dice::new(seed, Purpose::Retrier, number, 0).any()),
        backlog: Backlog::default(),
    };
    let mut server = Server::new(plan, seed);
    let mut run = Run {
        plan,
        seed,
        callers: callers(plan, seed),
        processes: (0..plan.processes.0).map(process).collect(),
        agenda: Agenda::new(),
        recorder: Recorder::new(),
        observe,
    };
    run.expect_start(0);
    while let Some((at, event)) = run.agenda.next()? {
        // Timers outlive their calls, and must not stretch the history.
        if run.recorder.counts.finished + run.recorder.counts.stopped < run.callers.len() as u64 {
            run.recorder.advance(at);
        }
        let (agenda, counts) = (&mut run.agenda, &mut run.recorder.counts);
        match event {
            Event::Expiry => server.expire(at, agenda),
            Event::WorkerFree => server.free_worker(at, agenda, counts),
            Event::Arrival(request) => server.receive(request, at, agenda, counts),
            Event::Reply(request, answer) => run.reply(request, answer, at),
            Event::Poll(number) => run.poll(number, at),
            Event::Start(number) => run.start(number, at),
        }
    }
    Ok(run.recorder.into_report())
}

/// Every call, by its start.
fn callers(plan: &Plan, seed: u64) -> Vec<Caller> {
    let each = plan.traffic.iter().flat_map(|all| (0..all.calls.0).map(move |nth| (all, nth)));
    let mut callers: Vec<_> = (each.zip(0..))
        .map(|((traffic, nth), number)| {
            let spread = Span(Duration::ZERO, traffic.spread_ms.0);
            let late = Dice::new(seed, Purpose::Start, number, 0).within(spread);
            let start = traffic.at_ms.0 + traffic.every_ms.0 * nth + late;
            Caller { start, idempotent: traffic.idempotent, call: None }
        })
        .collect();
    callers.sort_by_key(|caller| caller.start);
    callers
}

pub(super) fn now(at: Duration) -> Now {
    Now::from_nanos(0, DEFAULT_START) + at
}

impl Run<'_> {
    /// Calls are dealt out to the processes in turn.
    fn process_of(&self, number: u32) -> usize {
        number as usize % self.processes.len()
    }

    fn expect_start(&mut self, number: u32) {
        if let Some(caller) = self.callers.get(number as usize) {
            self.agenda.add(caller.start, Event::Start(number));
        }
    }

    fn start(&mut self, number: u32, at: Duration) {
        self.recorder.counts.calls += 1;
        self.expect_start(number + 1);
        let process = self.process_of(number);
        let Process { retrier, backlog } = &mut self.processes[process];
        if !backlog.holds(number, retrier, now(at)) {
            self.poll(number, at);
        }
    }

    /// Of an attempt's response and its timeout, the call takes the first and refuses the other.
    fn reply(&mut self, request: Request, answer: Answer, at: Duration) {
        let Some(call) = &mut self.callers[request.call as usize].call else { return };
        if answer.with_reply(|reply| call.handle_reply(request.attempt, reply, now(at))).is_ok() {
            self.poll(request.call, at);
        }
    }

    fn poll(&mut self, number: u32, at: Duration) {
        let process = self.process_of(number);
        let Process { retrier, backlog } = &mut self.processes[process];
        let caller = &mut self.callers[number as usize];
        let call = caller.call.get_or_insert_with(|| {
            let options = CallOptions::new().idempotent(caller.idempotent);
            Box::new(retrier.call(options, now(caller.start)))
        });
        match call.poll(now(at)) {
            Step::Send { attempt, timeout, .. } => {
                self.recorder.counts.sends += 1;
                let request = Request { call: number, attempt };
                let mut dice = Dice::new(self.seed, Purpose::Outward, number, attempt);
                self.agenda.add(at + dice.within(self.plan.network_ms), Event::Arrival(request));
                self.agenda.add(at + timeout, Event::Reply(request, Answer::TimedOut));
            }
            Step::Wait { delay, .. } | Step::InFlight { delay, .. } => {
                self.agenda.add(at + delay, Event::Poll(number));
            }
            Step::Done => {
                caller.call = None;
                self.recorder.finished(caller.start, at);
                (self.observe)(&self.recorder.counts);
            }
            Step::Stop(stop) => {
                caller.call = None;
                self.recorder.stopped(stop.reason().as_str(), at);
                (self.observe)(&self.recorder.counts);
                for held in backlog.release_for(stop.reason()) {
                    let start = self.callers[held as usize].start;
                    self.agenda.add(backlog::next_look(retrier, start, at), Event::Poll(held));
                }
            }
        }
        if let Some(held) = backlog.release(retrier, now(at)) {
            self.agenda.add(at, Event::Poll(held));
        }
    }
}
