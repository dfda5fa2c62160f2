//! One call's options.

use std::ffi::c_char;
use std::time::Duration;

use super::boundary::{Checked, Growable, bytes, guard, read, shared, utf8};
use super::codes::{REDIAL_ERR_ARGUMENT, redial_result};
use super::headers::HeaderLines;
use crate::CallOptions;

/// Sending the request twice is harmless. Only then is it sent again after an attempt that may have run.
pub const REDIAL_OPTION_IDEMPOTENT: u32 = 1;
/// It is not, whatever `redial_options_for_request` would make of its method and headers.
pub const REDIAL_OPTION_NOT_IDEMPOTENT: u32 = 2;
/// `max_attempts` is set.
pub const REDIAL_OPTION_MAX_ATTEMPTS: u32 = 4;
/// `deadline_ns` is set.
pub const REDIAL_OPTION_DEADLINE: u32 = 8;
/// `attempt_timeout_ns` is set.
pub const REDIAL_OPTION_ATTEMPT_TIMEOUT: u32 = 16;
/// `min_attempt_ns` is set.
pub const REDIAL_OPTION_MIN_ATTEMPT: u32 = 32;
const UNKNOWN_FLAGS: u32 = !63;

/// What one call does differently from its policy. With no flags, or as a NULL pointer, it means
/// the policy's settings for a request that is not idempotent.
///
/// 0 is a value like any other, so each field counts only with its flag. A field that is not 0 and
/// lacks its flag gives `REDIAL_ERR_ARGUMENT`.
#[repr(C)]
pub struct redial_options {
    /// Set it to `sizeof(redial_options)`.
    pub size: usize,
    /// `REDIAL_OPTION_*`, or'ed together.
    pub flags: u32,
    /// The most sends in all. The first is always allowed, so 0 acts as 1.
    pub max_attempts: u32,
    /// The time allowed for the whole call from its start, waits included.
    pub deadline_ns: u64,
    /// The time allowed for each attempt.
    pub attempt_timeout_ns: u64,
    /// The least of the deadline that must be left after a wait, for the wait to be worth making.
    pub min_attempt_ns: u64,
}

unsafe impl Growable for redial_options {}

pub unsafe fn call_options(from: *const redial_options) -> Checked<CallOptions> {
    let mut options = CallOptions::new();
    if from.is_null() {
        return Ok(options);
    }
    let from = read(from)?;
    let has = |flag| from.flags & flag != 0;
    let is_set = |flag, value| match (has(flag), value) {
        (false, 1_u64..) => Err(REDIAL_ERR_ARGUMENT),
        (is_set, _) => Ok(is_set),
    };
    match (has(REDIAL_OPTION_IDEMPOTENT), has(REDIAL_OPTION_NOT_IDEMPOTENT), has(UNKNOWN_FLAGS)) {
        (true, true, _) | (_, _, true) => return Err(REDIAL_ERR_ARGUMENT),
        (false, false, _) => {}
        (idempotent, ..) => options = options.idempotent(idempotent),
    }
    if is_set(REDIAL_OPTION_MAX_ATTEMPTS, from.max_attempts.into())? {
        options = options.max_attempts(from.max_attempts);
    }
    if is_set(REDIAL_OPTION_DEADLINE, from.deadline_ns)? {
        options = options.deadline(Duration::from_nanos(from.deadline_ns));
    }
    if is_set(REDIAL_OPTION_ATTEMPT_TIMEOUT, from.attempt_timeout_ns)? {
        options = options.attempt_timeout(Duration::from_nanos(from.attempt_timeout_ns));
    }
    if is_set(REDIAL_OPTION_MIN_ATTEMPT, from.min_attempt_ns)? {
        options = options.min_attempt(Duration::from_nanos(from.min_attempt_ns));
    }
    Ok(options)
}

/// Sets `REDIAL_OPTION_IDEMPOTENT` or `REDIAL_OPTION_NOT_IDEMPOTENT` from the request's method and
/// header lines, unless one of the two is set already.
///
/// GET, HEAD, OPTIONS, PUT and DELETE are idempotent, and so is a request with an Idempotency-Key
/// or X-Idempotency-Key that is not blank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_options_for_request(
    options: *mut redial_options,
    method: *const c_char,
    method_len: usize,
    headers: *const c_char,
    headers_len: usize,
) -> redial_result {
    guard(|| {
        shared(options.cast::<usize>())?;
        let (method, headers) = (utf8(bytes(method, method_len)?)?, bytes(headers, headers_len)?);
        let resolved = call_options(options)?.for_request(method, &HeaderLines(headers));
        (*options).flags |= match resolved.is_idempotent() {
            true => REDIAL_OPTION_IDEMPOTENT,
            false => REDIAL_OPTION_NOT_IDEMPOTENT,
        };
        Ok(())
    })
}
