//! A key's counters and limits.

use std::mem::offset_of;

use super::basics::redial_now;
use super::boundary::{Growable, fill, guard, shared};
use super::codes::{Coded, redial_result, redial_wait_reason};
use super::retrier::redial_retrier;
use crate::Usage;
use crate::base::time::nanos;

/// A key's counters and limits at one instant. A field whose `has_` flag is false is 0. Over
/// several scopes it shows the tightest.
#[repr(C)]
pub struct redial_usage {
    /// Set it to `sizeof(redial_usage)`.
    pub size: usize,
    /// Sends granted since the retrier was made.
    pub sends: u64,
    /// How many of those were not a call's first.
    pub retries: u64,
    /// Replies that were throttles.
    pub throttles: u64,
    /// Calls in the key's queue.
    pub waiting: u64,
    /// How many sends the rate limit has room for.
    pub room: u64,
    /// Sends in this UTC month.
    pub month_count: u64,
    /// The policy's `quota.per_month`.
    pub month_limit: u64,
    /// Tokens in the retry budget.
    pub tokens: f64,
    /// What is left of the key's pause.
    pub paused_for_ns: u64,
    /// How long the breaker will stop calls.
    pub breaker_open_for_ns: u64,
    /// The policy has a rate limit.
    pub has_room: bool,
    /// The policy has a quota.
    pub has_month_limit: bool,
    /// The policy has a retry budget.
    pub has_tokens: bool,
    /// The key is paused.
    pub has_paused_for: bool,
    /// The breaker is open.
    pub has_breaker_open_for: bool,
    /// Calls that count as in flight.
    pub in_flight: u64,
    /// The policy's `max_in_flight`.
    pub max_in_flight: u64,
    /// The pace that refusals have taught, in sends a second.
    pub learned_rate: f64,
    /// The cap on calls in flight that refusals have taught.
    pub learned_in_flight: u64,
    /// What is left of a limit that the server advertises.
    pub advertised_remaining: u64,
    /// How long the outage has lasted.
    pub outage_for_ns: u64,
    /// How many keys are kept by label.
    pub keys: u64,
    /// Why the next call would wait, or 0.
    pub held_by: redial_wait_reason,
    /// The policy has a cap on calls in flight.
    pub has_max_in_flight: bool,
    /// A pace has been learned.
    pub has_learned_rate: bool,
    /// A cap has been learned.
    pub has_learned_in_flight: bool,
    /// The server advertises a limit.
    pub has_advertised_remaining: bool,
    /// The server is taken to be down.
    pub has_outage_for: bool,
}

unsafe impl Growable for redial_usage {
    const FIRST_SIZE: usize = offset_of!(Self, in_flight);
}

impl From<Usage> for redial_usage {
    fn from(usage: Usage) -> Self {
        Self {
            size: 0,
            sends: usage.sends,
            retries: usage.retries,
            throttles: usage.throttles,
            waiting: usage.waiting as u64,
            room: usage.room.unwrap_or(0) as u64,
            month_count: usage.month_count,
            month_limit: usage.month_limit.unwrap_or(0),
            tokens: usage.tokens.unwrap_or(0.0),
            paused_for_ns: usage.paused_for.map_or(0, nanos),
            breaker_open_for_ns: usage.breaker_open_for.map_or(0, nanos),
            has_room: usage.room.is_some(),
            has_month_limit: usage.month_limit.is_some(),
            has_tokens: usage.tokens.is_some(),
            has_paused_for: usage.paused_for.is_some(),
            has_breaker_open_for: usage.breaker_open_for.is_some(),
            in_flight: usage.in_flight as u64,
            max_in_flight: usage.max_in_flight.unwrap_or(0) as u64,
            learned_rate: usage.learned_rate.unwrap_or(0.0),
            learned_in_flight: usage.learned_in_flight.unwrap_or(0) as u64,
            advertised_remaining: usage.advertised_remaining.unwrap_or(0),
            outage_for_ns: usage.outage_for.map_or(0, nanos),
            keys: usage.keys as u64,
            held_by: usage.held_by.map_or(0, Coded::code),
            has_max_in_flight: usage.max_in_flight.is_some(),
            has_learned_rate: usage.learned_rate.is_some(),
            has_learned_in_flight: usage.learned_in_flight.is_some(),
            has_advertised_remaining: usage.advertised_remaining.is_some(),
            has_outage_for: usage.outage_for.is_some(),
        }
    }
}

/// Reads the key's counters and limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_usage(
    retrier: *const redial_retrier,
    now: redial_now,
    out: *mut redial_usage,
) -> redial_result {
    guard(|| fill(out, || Ok(shared(retrier)?.core.usage(now.into()).into())))
}
