//! What a client and the server both act on: the clock, the network, the calls and the record.

use std::time::Duration;

use super::callers::Callers;
use super::dice::{Dice, Purpose};
use super::plan::Plan;
use super::report::{Counts, Recorder};
use super::server::Answer;
use crate::sim::agenda::{Agenda, DEFAULT_START};
use crate::{Now, StopReason};

/// In the order in which they happen at one instant. The numbers are calls'.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// The oldest request in the server's queue may have run out of time.
    Expiry,
    WorkerFree,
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

pub(super) struct World<'a> {
    pub plan: &'a Plan,
    pub seed: u64,
    pub at: Duration,
    pub agenda: Agenda<Event>,
    pub callers: Callers<'a>,
    pub recorder: Recorder,
    observe: &'a mut dyn FnMut(&Counts),
}

pub(super) fn now(at: Duration) -> Now {
    Now::from_nanos(0, DEFAULT_START) + at
}

impl<'a> World<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64, observe: &'a mut dyn FnMut(&Counts)) -> Self {
        let (callers, recorder) = (Callers::new(plan, seed), Recorder::new(plan.traffic.len()));
        let mut agenda = Agenda::new();
        agenda.add(callers.get(0).start, Event::Due(0));
        Self { plan, seed, at: Duration::ZERO, agenda, callers, recorder, observe }
    }

    pub(super) fn is_over(&self) -> bool {
        self.recorder.counts.finished + self.recorder.counts.stopped
            == u64::from(self.callers.len())
    }

    /// Whether a call that has fallen due can start now.
    pub(super) fn fall_due(&mut self, call: u32) -> bool {
        if call + 1 < self.callers.len() {
            self.agenda.add(self.callers.get(call + 1).start, Event::Due(call + 1));
        }
        self.callers.hire(call)
    }

    pub(super) fn start(&mut self, call: u32) {
        self.recorder.counts.calls += 1;
        let caller = self.callers.get_mut(call);
        caller.start = self.at;
        if let Some(patience) = caller.patience {
            self.agenda.add(self.at + patience, Event::GiveUp(call));
        }
    }

    pub(super) fn send(&mut self, request: Request) {
        self.recorder.counts.sends += 1;
        self.callers.get_mut(request.call).first_send.get_or_insert(self.at);
        self.agenda.add(self.at + self.delay(Purpose::Outward, request), Event::Arrival(request));
    }

    pub(super) fn end(&mut self, call: u32, outcome: Result<(), StopReason>) {
        self.recorder.ended(self.callers.get(call), outcome, self.at);
        (self.observe)(&self.recorder.counts);
        if let Some(next) = self.callers.end(call) {
            self.agenda.add(self.at, Event::Start(next));
        }
    }

    /// The time that a request or its answer takes to cross the network.
    pub(super) fn delay(&self, way: Purpose, request: Request) -> Duration {
        Dice::new(self.seed, way, request.call, request.attempt).within(self.plan.network_ms)
    }
}
