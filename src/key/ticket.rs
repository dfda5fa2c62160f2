//! What a call holds of its key: a ticket all along, and a permit for each send.

use crate::base::time::{Nanos, Now, Tick};
use crate::base::wait::WaitReason;
use crate::learn::Stamp;
use crate::limits::{Load, Slot, Tally};

/// What the key needs to know of a call between its polls.
#[derive(Debug)]
pub(crate) struct Ticket {
    /// From 1, in the order of first polls; 0 before its own.
    pub id: u64,
    pub start: Tick,
    /// How many sends it has been granted.
    pub sends: u32,
    /// Of the latest of those.
    pub permit: Permit,
    pub(super) token: Token,
    /// From its first wait until its send.
    pub(super) waiting: Option<Waiting>,
    /// The time that it spent in the queue before its earlier sends.
    pub(super) waited: Nanos,
}

/// How a call's latest retry stands with the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    None,
    Taken,
    /// It is settled when the retry is sent, and is free if a hold has slowed that down.
    Owed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    pub since: Tick,
    pub reason: WaitReason,
    /// What will have left its lane when its turn comes, as far as is known.
    pub position: Load,
    pub is_wakeable: bool,
}

impl Ticket {
    #[inline]
    pub(crate) fn new(start: Tick) -> Self {
        let (slot, receipt) = Default::default();
        let permit = Permit { sent: Now { tick: 0, unix: 0 }, timeout: 0, slot, receipt };
        Self { id: 0, start, sends: 0, permit, token: Token::None, waiting: None, waited: 0 }
    }

    /// Why it last waited in the queue, if it still does.
    pub(crate) fn held_by(&self) -> Option<WaitReason> {
        Some(self.waiting.as_ref()?.reason)
    }

    /// All the time that it has spent in the queue.
    pub(super) fn time_queued(&self, now: Tick) -> Nanos {
        self.waited + self.waiting.as_ref().map_or(0, |waiting| now - waiting.since)
    }
}

/// A granted send.
#[derive(Debug)]
pub(crate) struct Permit {
    pub sent: Now,
    pub timeout: Nanos,
    pub(super) slot: Slot,
    pub(super) receipt: Receipt,
}

/// How a scope counted a send.
#[derive(Debug, Default)]
pub(super) struct Receipt {
    /// Its place among the sends of the scope, and among those of its route.
    pub number: u64,
    pub number_in_route: u64,
    /// How many of the scope's sends had been accepted.
    pub accepted: u32,
    pub stamp: Stamp,
    pub tally: Tally,
}
