//! What a client and the server both act on: the clock, the network, the calls and the record.

use std::collections::VecDeque;
use std::time::Duration;

use super::answer::Answer;
use super::caller::{Caller, callers};
use super::dice::{Dice, Purpose};
use super::plan::Plan;
use super::report::{Counts, Report};
use crate::sim::agenda::{Agenda, DEFAULT_START};
use crate::{Now, StopReason};

/// In the order in which they happen at one instant. The numbers are calls'.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// The oldest request in the server's queue may have run out of time.
    Expiry,
    WorkEnds(Request),
    Arrival(Request),
    Reply(Request, Answer),
    GiveUp(u32),
    Poll(u32),
    Start(u32),
    Due(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    pub call: u32,
    pub attempt: u32,
    /// Its process had had no reply yet, and so could know nothing of the server.
    pub is_opening: bool,
}

/// The workers that make the calls of one entry of the traffic.
struct Pool {
    idle: u32,
    due: VecDeque<u32>,
}

pub(super) struct World<'a> {
    pub plan: &'a Plan,
    pub seed: u64,
    pub at: Duration,
    pub agenda: Agenda<Event>,
    pub callers: Vec<Caller<'a>>,
    pub report: Report,
    /// For each process.
    pub has_had_reply: Vec<bool>,
    pools: Vec<Pool>,
    observe: &'a mut dyn FnMut(&Counts),
}

pub(super) fn now(at: Duration) -> Now {
    Now::from_nanos(0, DEFAULT_START) + at
}

impl<'a> World<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64, observe: &'a mut dyn FnMut(&Counts)) -> Self {
        let (callers, mut agenda) = (callers(plan, seed), Agenda::new());
        agenda.add(callers[0].start, Event::Due(0));
        let pools =
            (plan.traffic.iter()).map(|it| Pool { idle: it.pool, due: VecDeque::new() }).collect();
        let (report, has_had_reply) = (Report::default(), vec![false; plan.processes as usize]);
        let at = Duration::ZERO;
        Self { plan, seed, at, agenda, callers, report, has_had_reply, pools, observe }
    }

    pub(super) fn caller(&self, call: u32) -> &Caller<'a> {
        &self.callers[call as usize]
    }

    /// Calls are dealt out to the processes in turn.
    pub(super) fn process(&self, call: u32) -> usize {
        (call % self.plan.processes) as usize
    }

    pub(super) fn is_over(&self) -> bool {
        self.report.counts.finished + self.report.counts.stopped == self.callers.len() as u64
    }

    /// Gives a call that has fallen due a worker of its pool, or else has it wait for one.
    pub(super) fn find_worker(&mut self, call: u32) -> bool {
        if let Some(next) = self.callers.get(call as usize + 1) {
            self.agenda.add(next.start, Event::Due(call + 1));
        }
        let pool = &mut self.pools[self.callers[call as usize].entry];
        if pool.idle == 0 {
            pool.due.push_back(call);
            return false;
        }
        pool.idle -= 1;
        true
    }

    pub(super) fn start(&mut self, call: u32) {
        self.report.counts.calls += 1;
        let caller = &mut self.callers[call as usize];
        caller.start = self.at;
        if let Some(after) = caller.give_up_after {
            self.agenda.add(self.at + after, Event::GiveUp(call));
        }
    }

    pub(super) fn send(&mut self, call: u32) -> Request {
        self.report.counts.sends += 1;
        let is_opening = !self.has_had_reply[self.process(call)];
        let caller = &mut self.callers[call as usize];
        caller.sends += 1;
        caller.first_send.get_or_insert(self.at);
        let request = Request { call, attempt: caller.sends, is_opening };
        self.agenda.add(self.at + self.delay(Purpose::Outward, request), Event::Arrival(request));
        request
    }

    pub(super) fn end(&mut self, call: u32, outcome: Result<(), StopReason>) {
        let caller = &mut self.callers[call as usize];
        (caller.end, caller.is_finished) = (Some(self.at), outcome.is_ok());
        self.report.ended(outcome, self.at);
        (self.observe)(&self.report.counts);
        let pool = &mut self.pools[caller.entry];
        match pool.due.pop_front() {
            Some(next) => self.agenda.add(self.at, Event::Start(next)),
            None => pool.idle += 1,
        }
    }

    pub(super) fn dice(&self, purpose: Purpose, request: Request) -> Dice {
        Dice::new(self.seed, purpose, request.call, request.attempt)
    }

    /// The time that a request or its answer takes to cross the network.
    pub(super) fn delay(&self, way: Purpose, request: Request) -> Duration {
        self.dice(way, request).within(self.plan.network)
    }
}
