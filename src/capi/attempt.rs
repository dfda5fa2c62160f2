//! The events of an attempt. Each answers with what to do next, so that a driver is one loop.

use std::ffi::{c_char, c_void};

use super::basics::redial_now;
use super::boundary::{answer, bytes, exclusive, fill, free, guard, text};
use super::call::{advance, redial_call};
use super::codes::*;
use super::request::{HeaderLines, lossy};
use super::step::*;
use crate::Failure;
use crate::attempt::Response;
use crate::base::time::nanos;
use crate::redirect::{self, Hop};

/// More of the body may come.
pub const REDIAL_RESPONSE_MORE: u32 = 1;
/// Free the call if the step is `REDIAL_STEP_DONE` without `holds_slot`, which saves a call into
/// the library.
pub const REDIAL_RESPONSE_FREE_IF_DONE: u32 = 2;

/// Hands in a response, at its head and again after each `REDIAL_STEP_READ`, and says what to do
/// next. With nothing in flight, each `redial_call_on_*` function only polls.
///
/// `body` is all of the decoded body so far, and `flags` are `REDIAL_RESPONSE_*`, or'ed together. For
/// a 3xx, `from` is the URL that was asked and `to` is the Location as your HTTP client resolves it;
/// otherwise both are empty. A 101 is a success.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_on_response(
    call: *mut redial_call,
    status: i32,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
    from: *const c_char,
    from_len: usize,
    to: *const c_char,
    to_len: usize,
    flags: u32,
    now: redial_now,
    step: *mut redial_step,
) -> redial_result {
    guard(|| {
        if flags & !(REDIAL_RESPONSE_MORE | REDIAL_RESPONSE_FREE_IF_DONE) != 0 {
            return Err(REDIAL_ERR_ARGUMENT);
        }
        let urls = match to_len {
            0 => None,
            _ => Some((lossy(from, from_len)?, lossy(to, to_len)?)),
        };
        let response = Response {
            status: http_status(status)?,
            headers: &HeaderLines(bytes(headers, headers_len)?),
            body: bytes(body.cast(), body_len)?,
            more: flags & REDIAL_RESPONSE_MORE != 0,
            redirect: urls.as_ref().map(|(from, to)| (&**from, &**to)),
        };
        fill(step, || {
            let own = exclusive(call)?;
            let next = own.exchange.response(response, now.into());
            let next = own.answer(next);
            let is_spent = next.kind == REDIAL_STEP_DONE && !next.holds_slot;
            if is_spent && flags & REDIAL_RESPONSE_FREE_IF_DONE != 0 {
                free(call);
            }
            Ok(next)
        })
    })
}

/// Says that the transfer brought no response, and says what to do next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_on_failure(
    call: *mut redial_call,
    failure: redial_failure,
    now: redial_now,
    step: *mut redial_step,
) -> redial_result {
    advance(call, step, |exchange| Ok(exchange.failure(Failure::from_code(failure)?, now.into())))
}

/// Says that the server did not take the request, and says what to do next: it refused the stream,
/// or the stream lay above a GOAWAY's last id. Unless that is `proven`, only an idempotent request
/// goes again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_on_refusal(
    call: *mut redial_call,
    proven: bool,
    now: redial_now,
    step: *mut redial_step,
) -> redial_result {
    advance(call, step, |exchange| Ok(exchange.refused(proven, now.into())))
}

/// Says that the request's body last moved, or that the request was last queued inside the HTTP
/// client, at `at_ns` on the monotonic clock. The attempt's timeout starts again from then, within
/// the call's deadline. It is enough to say so when your timer fires, and before the response.
///
/// Returns the time that is left. At 0, abort the transfer and report the failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_on_progress(
    call: *mut redial_call,
    at_ns: u64,
    now: redial_now,
) -> u64 {
    let at = redial_now { monotonic_ns: at_ns, ..now };
    answer(|| Ok(nanos(exclusive(call)?.exchange.progress(at.into(), now.into()))))
}

/// Turns down the `REDIAL_STEP_FOLLOW` that has just been given. Hand in the same response again,
/// and it is the attempt's reply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_decline(call: *mut redial_call) -> redial_result {
    guard(|| exclusive(call).map(|call| call.exchange.decline()))
}

/// Like `redial_call_redirected`, with the hop's URLs. If their origins differ, the reply neither
/// holds nor teaches the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_call_on_client_redirect(
    call: *mut redial_call,
    status: i32,
    from: *const c_char,
    from_len: usize,
    to: *const c_char,
    to_len: usize,
) -> redial_result {
    guard(|| {
        let (from, to) = (lossy(from, from_len)?, lossy(to, to_len)?);
        exclusive(call)?.exchange.redirected(http_status(status)?, &from, &to);
        Ok(())
    })
}

/// Whether a step's `hop` carries the request's header of this name, in any letter case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_hop_keeps_header(
    hop: u32,
    name: *const c_char,
    name_len: usize,
) -> bool {
    let (as_get, other_origin) = (hop & REDIAL_HOP_AS_GET != 0, hop & REDIAL_HOP_OTHER_ORIGIN != 0);
    answer(|| Ok(Hop { as_get, other_origin }.keeps(&lossy(name, name_len)?)))
}

/// The rule that `redial_call_on_response` applies to a redirect: `REDIAL_HOP_*`, or'ed together.
/// It is 0 for one that must not be followed, and for bad arguments.
///
/// `method` and `from` are those of the request that was answered, `to` is the Location resolved
/// against `from`, and `hops` is how many redirects the attempt has followed so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_redirect(
    status: i32,
    method: *const c_char,
    method_len: usize,
    idempotent: bool,
    from: *const c_char,
    from_len: usize,
    to: *const c_char,
    to_len: usize,
    hops: u32,
) -> u32 {
    answer(|| {
        let (status, method) = (http_status(status)?, text(method, method_len)?);
        let (from, to) = (text(from, from_len)?, text(to, to_len)?);
        let hop = redirect::follow(status, method, idempotent, from, to, hops);
        Ok(hop.map_or(0, |hop| REDIAL_HOP_FOLLOW | hop_flags(hop)))
    })
}

/// Whether a request's header of this name, in any letter case, may be sent to another origin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_header_is_harmless(name: *const c_char, name_len: usize) -> bool {
    answer(|| text(name, name_len).map(redirect::is_harmless))
}
