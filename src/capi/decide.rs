//! One reply to one decision, with no state.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;

use super::basics::redial_now;
use super::boundary::{Growable, bytes, fill, guard, read, reset, shared};
use super::codes::*;
use super::options::redial_options;
use super::policy::redial_policy;
use super::request::HeaderLines;
use super::stop::{give_stop, redial_stop};
use crate::base::time::nanos;
use crate::{Decision, Failure, Reply, Situation, decide};

/// Where a call stands when a reply comes. Set every field.
#[repr(C)]
pub struct redial_situation {
    /// Set it to `sizeof(redial_situation)`.
    pub size: usize,
    /// The number of the attempt that the reply answers, from 1.
    pub attempt: u32,
    /// Seeds the jitter. One seed serves all attempts of a call; other calls need other seeds.
    pub seed: u64,
    /// When the call started. Its deadline runs from here.
    pub started: redial_now,
    /// When this attempt was sent.
    pub sent: redial_now,
    /// When the reply came.
    pub now: redial_now,
    /// The status of a redirect that the attempt followed before this reply, or 0. If you know only
    /// that it may have followed one, pass 303.
    pub redirected: i32,
    /// 1 if an earlier attempt may have run, else 0.
    pub may_have_run: u32,
}

unsafe impl Growable for redial_situation {
    const FIRST_SIZE: usize = offset_of!(Self, redirected);
}

/// What to do about one reply. Fields that don't apply to its `kind` are 0.
#[repr(C)]
#[derive(Default)]
pub struct redial_decision {
    /// Set it to `sizeof(redial_decision)`.
    pub size: usize,
    /// `REDIAL_STEP_DONE`, `REDIAL_STEP_WAIT` (and then send again) or `REDIAL_STEP_STOP`.
    pub kind: redial_step_kind,
    /// WAIT: whether the delay comes from the server's hint or from the backoff.
    pub wait_reason: redial_wait_reason,
    /// WAIT: how long.
    pub delay_ns: u64,
    /// WAIT: the reply is a throttle, which other calls on the key should wait out too.
    pub throttle: bool,
    /// WAIT and STOP: this attempt may have run on the server.
    pub may_have_run: bool,
}

unsafe impl Growable for redial_decision {}

/// Decides what to do about one response, for a client that has its own loop. It keeps no state,
/// so it applies no rate limit, monthly count, pause, budget or breaker.
///
/// `options` and `stop` may be NULL. If the decision is `REDIAL_STEP_STOP`, `*stop` is yours to
/// free; otherwise it is NULL. Attempt 0 gives `REDIAL_ERR_NOT_IN_FLIGHT`, and a status under 200
/// `REDIAL_ERR_NOT_FINAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_decide_response(
    policy: *const redial_policy,
    options: *const redial_options,
    situation: *const redial_situation,
    status: i32,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
    out: *mut redial_decision,
    stop: *mut *mut redial_stop,
) -> redial_result {
    guard(|| {
        let stop = reset(stop).ok();
        let headers = HeaderLines(bytes(headers, headers_len)?);
        let reply = Reply::response(http_status(status)?, &headers, bytes(body.cast(), body_len)?);
        fill(out, || decision(policy, options, situation, reply, stop))
    })
}

/// Like `redial_decide_response`, for an attempt that brought no response.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_decide_failure(
    policy: *const redial_policy,
    options: *const redial_options,
    situation: *const redial_situation,
    failure: redial_failure,
    out: *mut redial_decision,
    stop: *mut *mut redial_stop,
) -> redial_result {
    guard(|| {
        let stop = reset(stop).ok();
        let reply = Failure::from_code(failure)?.into();
        fill(out, || decision(policy, options, situation, reply, stop))
    })
}

unsafe fn decision(
    policy: *const redial_policy,
    options: *const redial_options,
    situation: *const redial_situation,
    reply: Reply<'_>,
    stop_out: Option<&mut *mut redial_stop>,
) -> Checked<redial_decision> {
    let given = read(situation)?;
    let mut situation = Situation::new(given.attempt, given.now.into(), given.seed);
    (situation.started, situation.sent) = (given.started.into(), given.sent.into());
    situation.options = redial_options::read(options)?.parse()?;
    situation.redirected = Some(http_status(given.redirected)?).filter(|&status| status != 0);
    situation.may_have_run = given.may_have_run != 0;

    let mut flat = redial_decision::default();
    flat.kind = match decide(&shared(policy)?.0, reply, &situation).map_err(refusal)? {
        Decision::Done => REDIAL_STEP_DONE,
        Decision::Retry(retry) => {
            (flat.delay_ns, flat.wait_reason) = (nanos(retry.delay()), retry.reason().code());
            (flat.throttle, flat.may_have_run) = (retry.is_throttle(), retry.may_have_run());
            REDIAL_STEP_WAIT
        }
        Decision::Stop(stop) => {
            flat.may_have_run = stop.may_have_run();
            if let Some(out) = stop_out {
                *out = give_stop(stop);
            }
            REDIAL_STEP_STOP
        }
    };
    Ok(flat)
}
