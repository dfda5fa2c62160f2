//! One key's shared state.

use std::ffi::c_char;

use super::basics::{nanos, redial_now, redial_text};
use super::boundary::{Growable, bytes, explain, fill, free, give, guard, reset, shared};
use super::codes::{REDIAL_ERR_STATE_DAMAGED, REDIAL_ERR_STATE_NEWER, redial_result};
use super::policy::redial_policy;
use crate::{RestoreError, Retrier};

/// What all calls on one API key share: rate limit, monthly count, pause, retry budget and breaker.
/// Make one for each key; it is never given the key itself. It has a lock, so threads may share it.
pub struct redial_retrier(pub Retrier);

/// A key's counters and limits at one instant. A field whose `has_` flag is false is 0.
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
    /// Calls in the rate limit's queue.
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
}

unsafe impl Growable for redial_usage {}

/// Makes a retrier for an idle key.
///
/// The seed fixes every jittered wait. Outside tests pass `redial_fresh_seed()`, so that two
/// processes don't retry in step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_new(
    policy: *const redial_policy,
    seed: u64,
    out: *mut *mut redial_retrier,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        *out = give(redial_retrier(Retrier::new(shared(policy)?.0.clone(), seed)));
        Ok(())
    })
}

/// Makes a retrier that goes on from what `redial_retrier_save` wrote, under the same policy or another.
///
/// `error` may be NULL. With `REDIAL_ERR_STATE_DAMAGED` or `REDIAL_ERR_STATE_NEWER` it names the cause.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_restore(
    policy: *const redial_policy,
    seed: u64,
    saved: *const c_char,
    saved_len: usize,
    now: redial_now,
    out: *mut *mut redial_retrier,
    error: *mut redial_text,
) -> redial_result {
    guard(|| {
        let (error, out) = (reset(error).ok(), reset(out)?);
        let (policy, saved) = (shared(policy)?.0.clone(), bytes(saved, saved_len)?);
        let retrier = Retrier::restore(policy, seed, saved, now.into()).map_err(|cause| {
            explain(error, &cause);
            match cause {
                RestoreError::Damaged { .. } => REDIAL_ERR_STATE_DAMAGED,
                RestoreError::Newer { .. } => REDIAL_ERR_STATE_NEWER,
            }
        })?;
        *out = give(redial_retrier(retrier));
        Ok(())
    })
}

/// Writes the recent sends, the month's count, the pause and the budget as a JSON document.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_save(
    retrier: *const redial_retrier,
    now: redial_now,
    out: *mut redial_text,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        *out = redial_text::new(shared(retrier)?.0.save(now.into()));
        Ok(())
    })
}

/// Reads the key's counters and limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_usage(
    retrier: *const redial_retrier,
    now: redial_now,
    out: *mut redial_usage,
) -> redial_result {
    guard(|| {
        fill(out, || {
            let usage = shared(retrier)?.0.usage(now.into());
            Ok(redial_usage {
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
            })
        })
    })
}

/// Sets this month's count, from the API's own usage figures for instance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_set_month_count(
    retrier: *const redial_retrier,
    count: u64,
    now: redial_now,
) -> redial_result {
    guard(|| shared(retrier).map(|retrier| retrier.0.set_month_count(count, now.into())))
}

/// Ends the key's pause, after an upgrade of the plan for instance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_lift_pause(
    retrier: *const redial_retrier,
) -> redial_result {
    guard(|| shared(retrier).map(|retrier| retrier.0.lift_pause()))
}

/// Frees a retrier. Its calls go on working, and the last of them frees the key's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_free(retrier: *mut redial_retrier) {
    free(retrier);
}
