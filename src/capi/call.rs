//! One request's state machine.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::basics::{redial_bytes, redial_now};
use super::boundary::{bytes, exclusive, fill, free, guard, output, reset, shared};
use super::codes::*;
use super::options::redial_options;
use super::request::{HeaderLines, with_request};
use super::retrier::redial_retrier;
use super::step::{hop_flags, redial_step};
use super::stop::{give_stop, redial_stop};
use crate::attempt::{Exchange, Next};
use crate::base::time::nanos;
use crate::base::woken::Woken;
use crate::{BodySlot, Charge, Failure, Reply, Request, Step, Stop};

/// One request's state machine. It may move between threads, but only one may use it at a time.
pub struct redial_call {
    pub(super) exchange: Exchange,
    woken: Arc<Woken>,
    token: u64,
    /// Made at the first wait.
    waker: Option<Waker>,
    slot: Option<BodySlot>,
    stop: Option<Stop>,
}

impl redial_call {
    unsafe fn new(
        retrier: *const redial_retrier,
        options: *const redial_options,
        request: Option<&Request<'_>>,
        now: redial_now,
    ) -> Checked<Box<Self>> {
        let (retrier, given) = (shared(retrier)?, redial_options::read(options)?);
        let (core, options, mut sending) = (&retrier.core, given.parse()?, given.sending());
        // Whether a hop is safe depends on the method.
        sending.follow_none |= request.is_none();
        let options = request.map_or(options, |request| options.describe(core.policy(), request));
        let exchange = Exchange::described(core, options, sending, now.into());
        let (woken, token) = (retrier.woken.clone(), given.token);
        Ok(Box::new(Self { exchange, woken, token, waker: None, slot: None, stop: None }))
    }

    fn poll(&mut self, now: redial_now) -> redial_step {
        let next = self.exchange.poll(now.into());
        self.answer(next)
    }

    /// Puts what comes next in C's terms.
    pub(super) fn answer(&mut self, next: Next) -> redial_step {
        let mut flat = redial_step::default();
        flat.kind = match next {
            Next::Follow { hop, timeout } => {
                (flat.hop, flat.timeout_ns) = (hop_flags(hop), nanos(timeout));
                REDIAL_STEP_FOLLOW
            }
            Next::Resend { hop, timeout } => {
                (flat.hop, flat.timeout_ns) = (hop_flags(hop), nanos(timeout));
                REDIAL_STEP_RESEND
            }
            Next::Read { wait } => {
                flat.delay_ns = nanos(wait);
                REDIAL_STEP_READ
            }
            Next::Step(Step::Send { timeout, short_timeout, body_idle, .. }) => {
                (flat.timeout_ns, flat.short_timeout) = (nanos(timeout), short_timeout);
                flat.body_idle_ns = nanos(body_idle);
                flat.idempotent = self.exchange.call().0.options.idempotent;
                REDIAL_STEP_SEND
            }
            Next::Step(Step::Wait { delay, reason, expected, is_new, .. }) => {
                (flat.delay_ns, flat.wait_reason) = (nanos(delay), reason.code());
                (flat.expected_ns, flat.is_new) = (nanos(expected), is_new);
                if self.token != 0 {
                    let waker = self.waker.get_or_insert_with(|| self.woken.waker(self.token));
                    self.exchange.wake_with(waker);
                }
                REDIAL_STEP_WAIT
            }
            Next::Step(Step::InFlight { phase, elapsed, delay, .. }) => {
                (flat.delay_ns, flat.elapsed_ns) = (nanos(delay), nanos(elapsed));
                flat.phase = phase.map_or(0, Coded::code);
                REDIAL_STEP_IN_FLIGHT
            }
            Next::Step(Step::Done) => {
                self.slot = self.slot.take().or_else(|| self.exchange.call().body_slot());
                flat.holds_slot = self.slot.is_some();
                if let Some(Charge { key, sent, cost }) = self.exchange.call().charge() {
                    (flat.has_charge, flat.charge.bits) = (true, [key, sent, cost, 0]);
                }
                REDIAL_STEP_DONE
            }
            Next::Step(Step::Stop(stop)) => {
                self.stop = Some(stop);
                REDIAL_STEP_STOP
            }
        };
        (flat.attempt, flat.call_id) = (self.exchange.call().attempts(), self.exchange.call().id());
        flat.woken = self.woken.is_pending();
        flat
    }
}

/// Hands an event to a call, and writes its answer to `step`.
pub(super) unsafe fn advance(
    call: *mut redial_call,
    step: *mut redial_step,
    event: impl FnOnce(&mut Exchange) -> Checked<Next>,
) -> redial_result {
    guard(|| {
        let call = exclusive(call)?;
        fill(step, || event(&mut call.exchange).map(|next| call.answer(next)))
    })
}

/// Starts a call. Its deadline and its age in the queue run from `now`. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_new(
    retrier: *const redial_retrier,
    options: *const redial_options,
    now: redial_now,
    out: *mut *mut redial_call,
) -> redial_result {
    output(out, || Ok(Box::into_raw(redial_call::new(retrier, options, None, now)?)))
}

/// `redial_options_describe`, `redial_call_new` and `redial_call_poll` in one. `options` may be NULL.
/// With no method and no URL, nothing is described, and no redirect is followed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_start(
    retrier: *const redial_retrier,
    options: *const redial_options,
    method: *const c_char,
    method_len: usize,
    url: *const c_char,
    url_len: usize,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
    now: redial_now,
    out: *mut *mut redial_call,
    step: *mut redial_step,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        let (method, url) = ((method, method_len), (url, url_len));
        with_request(method, url, (headers, headers_len), (body, body_len), |request| {
            let request = (method_len > 0 || url_len > 0).then_some(request);
            fill(step, || {
                let mut call = redial_call::new(retrier, options, request, now)?;
                let first = call.poll(now);
                *out = Box::into_raw(call);
                Ok(first)
            })
        })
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
    advance(call, out, |exchange| Ok(exchange.poll(now.into())))
}

/// Hands in the response to an attempt. Poll again for the decision.
///
/// `body` is the decoded body, or as much of it as `redial_policy_needs_body` asked for and could be
/// read. A response counts however late it is, unless a poll has taken the attempt as timed out.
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
        exclusive(call)?.exchange.handle_reply(attempt, reply, now.into()).map_err(refusal)
    })
}

/// `redial_policy_needs_body`, `redial_call_handle_response` and `redial_call_poll` in one. Call it
/// as soon as the head has come. `redial_call_on_response` does more.
///
/// `more` says that more of the body may come. If the decision needs it, nothing changes and the
/// step has `needs_body`: read on, and call again with all of the body so far. Pass false at the
/// body's end, if it breaks off, and `REDIAL_MAX_BODY_WAIT_NS` after the head.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_respond(
    call: *mut redial_call,
    attempt: u32,
    status: i32,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
    more: bool,
    now: redial_now,
    step: *mut redial_step,
) -> redial_result {
    guard(|| {
        let (own, status) = (exclusive(call)?, http_status(status)?);
        let headers = HeaderLines(bytes(headers, headers_len)?);
        let body = bytes(body.cast(), body_len)?;
        fill(step, || {
            let call = &own.exchange.call().0;
            if more && call.policy().needs_body(call.options.routes, status, &headers, body) {
                let read = own.answer(Next::Read { wait: Duration::ZERO });
                return Ok(redial_step { kind: REDIAL_STEP_IN_FLIGHT, needs_body: true, ..read });
            }
            let reply = Reply::response(status, &headers, body);
            own.exchange.handle_reply(attempt, reply, now.into()).map_err(refusal)?;
            Ok(own.poll(now))
        })
    })
}

/// Says that the attempt in flight has followed a redirect of this status, which no
/// `REDIAL_STEP_FOLLOW` asked for. If you know only that it may have followed one, pass 303.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_redirected(
    call: *mut redial_call,
    status: i32,
) -> redial_result {
    guard(|| {
        exclusive(call)?.exchange.redirected(http_status(status)?, "", "");
        Ok(())
    })
}

/// After a step with `holds_slot`, says that a read of the body starts or has ended. The call counts
/// as in flight only during a read, so that a body which nobody reads holds up no other call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_reading(
    call: *mut redial_call,
    reading: bool,
    now: redial_now,
) -> redial_result {
    guard(|| {
        if let Some(slot) = &mut exclusive(call)?.slot {
            slot.reading(reading, now.into());
        }
        Ok(())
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
        exclusive(call)?.exchange.handle_reply(attempt, reply, now.into()).map_err(refusal)
    })
}

/// Gives up, unless the call has already ended. The next poll stops with `REDIAL_STOP_CANCELLED`.
/// To cancel from another thread, wake the thread that uses the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_cancel(
    call: *mut redial_call,
    now: redial_now,
) -> redial_result {
    guard(|| exclusive(call).map(|call| call.exchange.cancel(now.into())))
}

/// Tells the calls on one key apart in logs. It is given at the first poll, from 1. 0 if `call` is
/// NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_id(call: *const redial_call) -> u64 {
    call.as_ref().map_or(0, |call| call.exchange.call().id())
}

/// How many sends have been granted. 0 if `call` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_attempts(call: *const redial_call) -> u32 {
    call.as_ref().map_or(0, |call| call.exchange.call().attempts())
}

/// The status of the last response that any attempt brought. 0 if none did, or `call` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_status(call: *const redial_call) -> i32 {
    call.as_ref().and_then(|call| call.exchange.call().status()).map_or(0, i32::from)
}

/// The tag of that response, or "none". The bytes last until the call is next polled, handed a
/// reply, cancelled or freed. They are the server's text: show them through `redial_printable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_tag(call: *const redial_call) -> redial_bytes {
    redial_bytes::new(call.as_ref().and_then(|call| call.exchange.call().tag()))
}

/// Says why the call stopped, once a poll has given `REDIAL_STEP_STOP`; before that, it returns
/// `REDIAL_ERR_NOT_STOPPED`. The stop is yours to free, and may outlive the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_stop(
    call: *const redial_call,
    out: *mut *mut redial_stop,
) -> redial_result {
    output(out, || Ok(give_stop(shared(call)?.stop.clone().ok_or(REDIAL_ERR_NOT_STOPPED)?)))
}

/// Frees a call, ended or not, and with it its place in the queue or its slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_free(call: *mut redial_call) {
    free(call);
}
