//! The answer to a poll.

use std::mem::offset_of;

use super::boundary::Growable;
use super::codes::{redial_phase, redial_step_kind, redial_wait_reason};
use crate::redirect::Hop;

/// From `redial_redirect`: the redirect may be followed. Unless `REDIAL_HOP_AS_GET` is set too, the
/// method and the body stay.
pub const REDIAL_HOP_FOLLOW: u32 = 1;
/// Send a GET, with no body and no Content-* header.
pub const REDIAL_HOP_AS_GET: u32 = 2;
/// The hop leaves the origin. It and all later hops of the attempt go past whatever adds
/// credentials, and carry only the headers that `redial_hop_keeps_header` allows.
pub const REDIAL_HOP_OTHER_ORIGIN: u32 = 4;

pub fn hop_flags(hop: Hop) -> u32 {
    (u32::from(hop.as_get) * REDIAL_HOP_AS_GET)
        | (u32::from(hop.other_origin) * REDIAL_HOP_OTHER_ORIGIN)
}

/// What a call took from the limits that count cost, for `redial_retrier_correct_cost`. Copy it
/// freely; it needs no freeing.
#[repr(C)]
#[derive(Default)]
pub struct redial_charge {
    pub bits: [u64; 4],
}

/// The answer to a poll. Fields that don't apply to its `kind` are 0.
#[repr(C)]
#[derive(Default)]
pub struct redial_step {
    /// Set it to `sizeof(redial_step)`.
    pub size: usize,
    /// What to do.
    pub kind: redial_step_kind,
    /// How many sends have been granted. For SEND and IN_FLIGHT, that is the attempt's number.
    pub attempt: u32,
    /// SEND, FOLLOW and RESEND: the time allowed until the response's head has come.
    pub timeout_ns: u64,
    /// WAIT: the time until the next poll, unless the call is woken. IN_FLIGHT: until the next
    /// phase or the timeout. READ: the longest to wait for the body.
    pub delay_ns: u64,
    /// IN_FLIGHT: the time since the send.
    pub elapsed_ns: u64,
    /// WAIT: why.
    pub wait_reason: redial_wait_reason,
    /// IN_FLIGHT: where the server is.
    pub phase: redial_phase,
    /// SEND: the timeout would run out before the policy's `server_deadline`, and abandon live work.
    pub short_timeout: bool,
    /// The call's `redial_call_id`.
    pub call_id: u64,
    /// SEND: how long a success's body may stay silent while you wait on a read.
    pub body_idle_ns: u64,
    /// WAIT: an estimate of the whole wait, for people to read.
    pub expected_ns: u64,
    /// DONE: what the call was charged, if `has_charge`.
    pub charge: redial_charge,
    /// WAIT: it is worth an event, and not just more of the wait before.
    pub is_new: bool,
    /// SEND: sending the request twice is harmless. `redial_redirect` asks.
    pub idempotent: bool,
    /// IN_FLIGHT, from `redial_call_respond` alone: read more of the body, and respond again.
    pub needs_body: bool,
    /// DONE: a cap on calls in flight is in force. Keep the call until the body's end, and tell
    /// `redial_call_reading` of your reads.
    pub holds_slot: bool,
    /// DONE: the call has a cost.
    pub has_charge: bool,
    /// Calls have been woken: see `redial_retrier_take_woken`.
    pub woken: bool,
    /// FOLLOW and RESEND: how the request differs from the caller's, after all of the attempt's
    /// hops. `REDIAL_HOP_AS_GET` and `REDIAL_HOP_OTHER_ORIGIN`, or'ed together.
    pub hop: u32,
}

unsafe impl Growable for redial_step {
    const FIRST_SIZE: usize = offset_of!(Self, call_id);
}
