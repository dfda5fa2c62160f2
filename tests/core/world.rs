//! An event loop on a virtual clock, which polls a call only when it is due or woken.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use redial::{Call, CallOptions, Now, Reply, Retrier, Step, WaitReason};

use crate::at;

const MS: u64 = 1_000_000;

struct Bell(usize, Arc<Mutex<Vec<usize>>>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Habit {
    Wakeable,
    /// It only sleeps for `delay`.
    Sleeper,
    /// It has a waker, but is never polled after the first time.
    Unpolled,
}

pub struct Caller {
    pub call: Option<Call>,
    pub habit: Habit,
    pub polls: u32,
    pub events: Vec<WaitReason>,
    /// In milliseconds.
    pub sends: Vec<u64>,
    pub waits_for: Option<WaitReason>,
    pub in_flight: bool,
    pub end: Option<Step>,
    /// When it is to poll, in nanoseconds: in flight, when its timeout runs out.
    pub due: Option<u64>,
}

pub struct World {
    pub retrier: Retrier,
    pub callers: Vec<Caller>,
    /// How long the server takes to answer 200. With none, the test answers.
    pub work_ms: Option<u64>,
    pub nanos: u64,
    /// Each time with its call, and whether it is that of a reply.
    agenda: BinaryHeap<Reverse<(u64, usize, bool)>>,
    woken: Arc<Mutex<Vec<usize>>>,
}

impl World {
    pub fn new(retrier: Retrier, work_ms: Option<u64>) -> Self {
        let (callers, agenda, woken) = Default::default();
        Self { retrier, callers, work_ms, nanos: 0, agenda, woken }
    }

    pub fn now(&self) -> Now {
        at(0) + std::time::Duration::from_nanos(self.nanos)
    }

    pub fn ms(&self) -> u64 {
        self.nanos / MS
    }

    pub fn start(&mut self, options: CallOptions, habit: Habit) -> usize {
        let (call, index) = (Some(self.retrier.call(options, self.now())), self.callers.len());
        let (polls, events, sends, waits_for, in_flight, end, due) = Default::default();
        self.callers.push(Caller {
            call,
            habit,
            polls,
            events,
            sends,
            waits_for,
            in_flight,
            end,
            due,
        });
        self.poll(index);
        index
    }

    pub fn poll(&mut self, index: usize) {
        let (now, caller) = (self.now(), &mut self.callers[index]);
        let Some(call) = &mut caller.call else { return };
        let step = call.poll(now);
        assert!(
            caller.end.as_ref().is_none_or(|end| *end == step),
            "an ended call changed its answer"
        );
        (caller.polls, caller.waits_for, caller.due) = (caller.polls + 1, None, None);
        caller.in_flight = matches!(step, Step::Send { .. } | Step::InFlight { .. });
        let delay = match step {
            Step::Send { timeout, .. } => {
                caller.sends.push(self.nanos / MS);
                self.agenda.extend(
                    self.work_ms.map(|work| Reverse((self.nanos + work * MS, index, true))),
                );
                timeout
            }
            Step::Wait { delay, reason, is_new, .. } => {
                caller.waits_for = Some(reason);
                caller.events.extend(is_new.then_some(reason));
                if caller.habit != Habit::Sleeper {
                    call.wake_with(&Waker::from(Arc::new(Bell(index, self.woken.clone()))));
                }
                delay
            }
            Step::InFlight { delay, .. } => delay,
            Step::Done | Step::Stop(_) => return caller.end = Some(step),
        };
        assert!(!delay.is_zero(), "a loop would spin");
        let due = *caller.due.insert(self.nanos + delay.as_nanos() as u64);
        self.agenda.push(Reverse((due, index, false)));
    }

    /// False if the call has no attempt in flight.
    pub fn answer(&mut self, index: usize, reply: Reply<'_>) -> bool {
        let (now, caller) = (self.now(), &mut self.callers[index]);
        let Some(call) = &mut caller.call else { return false };
        let is_taken = call.handle_reply(call.attempts(), reply, now).is_ok();
        assert_eq!(is_taken, caller.in_flight);
        if is_taken {
            // Only the polls of a wait are counted.
            caller.polls -= 1;
            self.poll(index);
        }
        is_taken
    }

    pub fn cancel(&mut self, index: usize) {
        let now = self.now();
        self.callers[index].call.iter_mut().for_each(|call| call.cancel(now));
        self.poll(index);
    }

    pub fn drop_call(&mut self, index: usize) {
        let caller = &mut self.callers[index];
        (caller.call, caller.in_flight, caller.waits_for) = (None, false, None);
    }

    /// Plays all that is due up to `ms`, and shows `inspect` each instant once it has settled.
    pub fn run_until(&mut self, ms: u64, mut inspect: impl FnMut(&Self)) {
        loop {
            let woken = std::mem::take(&mut *self.woken.lock().unwrap());
            for index in woken {
                self.callers[index].due = Some(self.nanos);
                self.agenda.push(Reverse((self.nanos, index, false)));
            }
            let next = self.agenda.peek().map_or(u64::MAX, |Reverse((at, ..))| *at);
            if next > self.nanos {
                inspect(self);
            }
            if next > ms * MS {
                return self.nanos = self.nanos.max(ms * MS);
            }
            let Reverse((at, index, is_reply)) = self.agenda.pop().unwrap();
            self.nanos = at;
            let caller = &self.callers[index];
            if is_reply {
                self.answer(index, Reply::status(200));
            } else if caller.due == Some(at) && caller.habit != Habit::Unpolled {
                self.poll(index);
            }
        }
    }

    pub fn run(&mut self, ms: u64) {
        self.run_until(ms, |_| {});
    }

    /// Every send, in order.
    pub fn sends(&self) -> Vec<u64> {
        let mut sends: Vec<_> = self.callers.iter().flat_map(|it| it.sends.clone()).collect();
        sends.sort_unstable();
        sends
    }
}
