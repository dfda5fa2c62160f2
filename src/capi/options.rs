//! One call's options.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::num::NonZeroU64;
use std::time::Duration;

use super::boundary::{Checked, Growable, answer, bytes, guard, lossy, read, shared, text, update};
use super::codes::{REDIAL_ERR_ARGUMENT, redial_result};
use super::headers::HeaderLines;
use super::policy::redial_policy;
use crate::decide::label_hash;
use crate::{CallOptions, Request};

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
/// `cost` is set.
pub const REDIAL_OPTION_COST: u32 = 64;
const UNKNOWN_FLAGS: u32 = !127;

/// What one call does differently from its policy. With no flags, or as a NULL pointer, it means
/// the policy's settings for a request that is not idempotent.
///
/// A field that has a flag counts only with it, since 0 is a value like any other there. One that
/// is not 0 and lacks its flag gives `REDIAL_ERR_ARGUMENT`.
#[repr(C)]
#[derive(Default)]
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
    /// If not 0, what `redial_retrier_take_woken` gives when the call can go before its wait is over.
    pub token: u64,
    /// If not 0, the `redial_label` of the key to make the call on, which has limits of its own.
    pub key: u64,
    /// If not 0, the `redial_label` of the part of the key that a refusal of this call holds.
    pub scope: u64,
    /// What the call takes from a limit that counts cost, such as tokens.
    pub cost: u64,
    /// Which of the policy's methods and paths fit. Only `redial_options_describe` should set it.
    pub routes: u64,
    /// Where the call stands in the key's queue: higher goes first.
    pub priority: i32,
}

unsafe impl Growable for redial_options {
    const FIRST_SIZE: usize = offset_of!(Self, token);
}

impl redial_options {
    /// NULL reads as no options.
    pub unsafe fn read(from: *const Self) -> Checked<Self> {
        if from.is_null() { Ok(Self::default()) } else { read(from) }
    }

    pub fn parse(&self) -> Checked<CallOptions> {
        let mut options = CallOptions::new().priority(self.priority);
        let has = |flag| self.flags & flag != 0;
        let is_set = |flag, value| match (has(flag), value) {
            (false, 1_u64..) => Err(REDIAL_ERR_ARGUMENT),
            (is_set, _) => Ok(is_set),
        };
        match (has(REDIAL_OPTION_IDEMPOTENT), has(REDIAL_OPTION_NOT_IDEMPOTENT), has(UNKNOWN_FLAGS))
        {
            (true, true, _) | (_, _, true) => return Err(REDIAL_ERR_ARGUMENT),
            (false, false, _) => {}
            (idempotent, ..) => options = options.idempotent(idempotent),
        }
        if is_set(REDIAL_OPTION_MAX_ATTEMPTS, self.max_attempts.into())? {
            options = options.max_attempts(self.max_attempts);
        }
        if is_set(REDIAL_OPTION_DEADLINE, self.deadline_ns)? {
            options = options.deadline(Duration::from_nanos(self.deadline_ns));
        }
        if is_set(REDIAL_OPTION_ATTEMPT_TIMEOUT, self.attempt_timeout_ns)? {
            options = options.attempt_timeout(Duration::from_nanos(self.attempt_timeout_ns));
        }
        if is_set(REDIAL_OPTION_MIN_ATTEMPT, self.min_attempt_ns)? {
            options = options.min_attempt(Duration::from_nanos(self.min_attempt_ns));
        }
        options.cost = is_set(REDIAL_OPTION_COST, self.cost)?.then_some(self.cost);
        (options.key, options.scope) = (NonZeroU64::new(self.key), NonZeroU64::new(self.scope));
        options.routes = self.routes;
        Ok(options)
    }

    fn set_idempotent(&mut self, idempotent: bool) {
        self.flags |= match idempotent {
            true => REDIAL_OPTION_IDEMPOTENT,
            false => REDIAL_OPTION_NOT_IDEMPOTENT,
        };
    }
}

pub unsafe fn call_options(from: *const redial_options) -> Checked<CallOptions> {
    redial_options::read(from)?.parse()
}

/// Stands for a label, such as a tenant's name, in the options' `key` and `scope`. It is 0 only if
/// `label` is NULL and has a length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_label(label: *const c_char, label_len: usize) -> u64 {
    answer(|| bytes(label, label_len).map(label_hash))
}

/// Fills in what the policy makes of a request: whether it is idempotent, its `routes`, its `scope`
/// and its estimated `cost`. It leaves what you have set.
///
/// The body may be left out unless `redial_policy_reads_request_body` says otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_options_describe(
    options: *mut redial_options,
    policy: *const redial_policy,
    method: *const c_char,
    method_len: usize,
    url: *const c_char,
    url_len: usize,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
) -> redial_result {
    guard(|| {
        let headers = HeaderLines(bytes(headers, headers_len)?);
        let url = lossy(url, url_len)?;
        let request = Request::new(text(method, method_len)?, &url)
            .headers(&headers)
            .body(bytes(body.cast(), body_len)?);
        update(options, |options| {
            let described = options.parse()?.describe(&shared(policy)?.0, &request);
            options.set_idempotent(described.is_idempotent());
            options.routes = described.routes;
            options.scope = described.scope.map_or(0, u64::from);
            if let Some(cost) = described.cost {
                (options.flags, options.cost) = (options.flags | REDIAL_OPTION_COST, cost);
            }
            Ok(())
        })
    })
}

/// Sets `REDIAL_OPTION_IDEMPOTENT` or `REDIAL_OPTION_NOT_IDEMPOTENT` from the request's method and
/// header lines, unless one of the two is set already. `redial_options_describe` does this and more.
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
        let (method, headers) = (text(method, method_len)?, bytes(headers, headers_len)?);
        update(options, |options| {
            let resolved = options.parse()?.for_request(method, &HeaderLines(headers));
            options.set_idempotent(resolved.is_idempotent());
            Ok(())
        })
    })
}
