//! One request's state machine.

use std::ffi::{c_char, c_void};

use super::basics::{nanos, redial_bytes, redial_now};
use super::boundary::{Growable, bytes, exclusive, fill, free, give, guard, reset, shared};
use super::codes::*;
use super::headers::HeaderLines;
use super::options::{call_options, redial_options};
use super::retrier::redial_retrier;
use super::stop::{give_stop, redial_stop};
use crate::{Call, Failure, Reply, Step, Stop};

/// One request's state machine. It may move between threads, but only one may use it at a time.
pub struct redial_call {
    call: Call,
    stop: Option<Stop>,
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
    /// SEND: the time allowed for the attempt.
    pub timeout_ns: u64,
    /// WAIT: the time until the next poll. IN_FLIGHT: until the next phase or the timeout.
    pub delay_ns: u64,
    /// IN_FLIGHT: the time since the send.
    pub elapsed_ns: u64,
    /// WAIT: why.
    pub wait_reason: redial_wait_reason,
    /// IN_FLIGHT: where the server is.
    pub phase: redial_phase,
    /// SEND: the timeout would run out before the policy's `server_deadline`, and abandon live work.
    pub short_timeout: bool,
}

unsafe impl Growable for redial_step {}

/// Starts a call. Its deadline and its age in the queue run from `now`. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_new(
    retrier: *const redial_retrier,
    options: *const redial_options,
    now: redial_now,
    out: *mut *mut redial_call,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        let call = shared(retrier)?.0.call(call_options(options)?, now.into());
        *out = give(redial_call { call, stop: None });
        Ok(())
    })
}

/// Says what to do next. Polling early, late or twice is harmless: a send is granted once, and an
/// ended call keeps its answer.
///
/// An attempt whose timeout has run out is taken as `REDIAL_FAILURE_TIMED_OUT`, so an event loop
/// needs no timer of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_poll(
    call: *mut redial_call,
    now: redial_now,
    out: *mut redial_step,
) -> redial_result {
    guard(|| fill(out, || Ok(exclusive(call)?.poll(now))))
}

impl redial_call {
    #[inline]
    fn poll(&mut self, now: redial_now) -> redial_step {
        let mut flat = redial_step::default();
        flat.kind = match self.call.poll(now.into()) {
            Step::Send { timeout, short_timeout, .. } => {
                (flat.timeout_ns, flat.short_timeout) = (nanos(timeout), short_timeout);
                REDIAL_STEP_SEND
            }
            Step::Wait { delay, reason, .. } => {
                (flat.delay_ns, flat.wait_reason) = (nanos(delay), reason.code());
                REDIAL_STEP_WAIT
            }
            Step::InFlight { phase, elapsed, delay, .. } => {
                (flat.delay_ns, flat.elapsed_ns) = (nanos(delay), nanos(elapsed));
                flat.phase = phase.map_or(0, Coded::code);
                REDIAL_STEP_IN_FLIGHT
            }
            Step::Done => REDIAL_STEP_DONE,
            Step::Stop(stop) => {
                self.stop = Some(stop);
                REDIAL_STEP_STOP
            }
        };
        flat.attempt = self.call.attempts();
        flat
    }
}

/// Hands in the response to an attempt. Poll again for the decision.
///
/// `body` is the decoded body, or as much of it as could be read; under status 400 it is not looked
/// at. A response counts however late it is, unless a poll has taken the attempt as timed out.
/// After `REDIAL_ERR_NOT_IN_FLIGHT` or `REDIAL_ERR_NOT_FINAL` nothing has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_handle_response(
    call: *mut redial_call,
    attempt: u32,
    status: i32,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
    now: redial_now,
) -> redial_result {
    guard(|| {
        let headers = HeaderLines(bytes(headers, headers_len)?);
        let reply = Reply::response(http_status(status)?, &headers, bytes(body.cast(), body_len)?);
        exclusive(call)?.call.handle_reply(attempt, reply, now.into()).map_err(refusal)
    })
}

/// Says that an attempt brought no response. Poll again for the decision.
///
/// After `REDIAL_ERR_NOT_IN_FLIGHT` nothing has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_handle_failure(
    call: *mut redial_call,
    attempt: u32,
    failure: redial_failure,
    now: redial_now,
) -> redial_result {
    guard(|| {
        let reply = Failure::from_code(failure)?.into();
        exclusive(call)?.call.handle_reply(attempt, reply, now.into()).map_err(refusal)
    })
}

/// Gives up, unless the call has already ended. The next poll stops with `REDIAL_STOP_CANCELLED`.
/// To cancel from another thread, wake the thread that uses the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_cancel(
    call: *mut redial_call,
    now: redial_now,
) -> redial_result {
    guard(|| exclusive(call).map(|call| call.call.cancel(now.into())))
}

/// How many sends have been granted. 0 if `call` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_attempts(call: *const redial_call) -> u32 {
    call.as_ref().map_or(0, |call| call.call.attempts())
}

/// The status of the last response that any attempt brought. 0 if none did, or `call` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_status(call: *const redial_call) -> i32 {
    call.as_ref().and_then(|call| call.call.status()).map_or(0, i32::from)
}

/// The tag of that response, or "none". The bytes last until the call is next polled, handed a
/// reply, cancelled or freed. They are the server's text: show them through `redial_printable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_tag(call: *const redial_call) -> redial_bytes {
    redial_bytes::new(call.as_ref().and_then(|call| call.call.tag()))
}

/// Says why the call stopped, once a poll has given `REDIAL_STEP_STOP`; before that, it returns
/// `REDIAL_ERR_NOT_STOPPED`. The stop is yours to free, and may outlive the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_stop(
    call: *const redial_call,
    out: *mut *mut redial_stop,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        *out = give_stop(shared(call)?.stop.clone().ok_or(REDIAL_ERR_NOT_STOPPED)?);
        Ok(())
    })
}

/// Frees a call, ended or not, and with it its place in the queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_free(call: *mut redial_call) {
    free(call);
}
