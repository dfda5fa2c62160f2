//! What a call holds of its key: a ticket all along, and a permit for each send.

use crate::base::step::WaitReason;
use crate::base::time::{Nanos, Now, Tick};
use crate::learn::Stamp;
use crate::limits::{Generation, Load, Probe, Slot};

/// What the key needs to know of a call between its polls.
#[derive(Debug)]
pub(crate) struct Ticket {
    /// From 1, in the order of first polls; 0 before its own.
    pub id: u64,
    pub start: Tick,
    /// How many sends it has been granted.
    pub sends: u32,
    /// Its scope's outage clock, when it first asked.
    pub(super) outage_clock: Nanos,
    pub(super) token: Token,
    /// It was the first to be refused, when the server last closed.
    pub(super) closed_server: bool,
    /// From its first wait until its send.
    pub(super) waiting: Option<Box<Waiting>>,
    /// The time that it has spent waiting for its key.
    pub(super) waited: Nanos,
}

/// How a call's latest retry stands with the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    None,
    Taken,
    /// The retry is free, unless it ends up being sent into the outage that it waits out.
    Owed,
}

#[derive(Debug, Default)]
pub(super) struct Waiting {
    pub since: Tick,
    pub reason: Option<WaitReason>,
    /// The end of the pause that it last met, and the instant that it drew for its return.
    pub spread: (Tick, Tick),
    /// When it is to poll, and how many times that has come with no turn for it.
    pub returns: Tick,
    pub naps: u32,
    pub is_wakeable: bool,
}

impl Ticket {
    pub(crate) fn new(start: Tick) -> Self {
        Self {
            id: 0,
            start,
            sends: 0,
            outage_clock: 0,
            token: Token::None,
            closed_server: false,
            waiting: None,
            waited: 0,
        }
    }

    pub(super) fn waiting(&mut self, now: Tick) -> &mut Waiting {
        self.waiting.get_or_insert_with(|| Box::new(Waiting { since: now, ..Waiting::default() }))
    }

    /// Why it last waited for its key, if it still does.
    pub(crate) fn held_by(&self) -> Option<WaitReason> {
        self.waiting.as_ref()?.reason
    }
}

/// A granted send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub sent: Now,
    pub timeout: Nanos,
    pub(super) slot: Slot,
    pub(super) generation: Generation,
    /// Of the key's pause, and of its scope's.
    pub(super) probes: [Option<Probe>; 2],
    pub(super) stamp: Stamp,
    /// All that its scope had sent, this included.
    pub(super) total: Load,
}
