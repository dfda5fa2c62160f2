//! Enums as plain integers, since C can pass any value. A number, once released, never changes.

use std::ffi::c_char;
use std::ptr;

use crate::{Failure, Phase, ReplyError, StopReason, WaitReason};

/// cbindgen:ignore
pub type Checked<T = ()> = Result<T, redial_result>;

/// What a function that can fail returns: `REDIAL_OK`, or a `REDIAL_ERR_*`.
pub type redial_result = i32;
/// Success.
pub const REDIAL_OK: redial_result = 0;
/// A pointer that may not be NULL was NULL.
pub const REDIAL_ERR_NULL: redial_result = 1;
/// An integer or a flag is unknown or out of range, or two of them contradict each other.
pub const REDIAL_ERR_ARGUMENT: redial_result = 2;
/// A struct's `size` is not set, or the struct sets a field that this release does not know.
pub const REDIAL_ERR_SIZE: redial_result = 3;
/// A name, a method, a URL or a policy document is not UTF-8.
pub const REDIAL_ERR_UTF8: redial_result = 4;
/// The policy is unknown or invalid.
pub const REDIAL_ERR_POLICY: redial_result = 5;
/// The saved state is damaged.
pub const REDIAL_ERR_STATE_DAMAGED: redial_result = 6;
/// The saved state comes from a newer release. Don't overwrite it.
pub const REDIAL_ERR_STATE_NEWER: redial_result = 7;
/// The attempt was never sent, is already answered, has timed out or was cancelled.
pub const REDIAL_ERR_NOT_IN_FLIGHT: redial_result = 8;
/// The status is under 200. Pass the response that follows it.
pub const REDIAL_ERR_NOT_FINAL: redial_result = 9;
/// No poll of this call has given `REDIAL_STEP_STOP`.
pub const REDIAL_ERR_NOT_STOPPED: redial_result = 10;
/// A fault in redial itself. Free the object that the function was changing.
pub const REDIAL_ERR_PANIC: redial_result = 11;

/// What to do next: a `REDIAL_STEP_*`.
pub type redial_step_kind = i32;
/// Send the request now, once, and hand in what comes of it.
pub const REDIAL_STEP_SEND: redial_step_kind = 1;
/// Wait for `delay_ns`, or until the call is woken. Round it up if your timer is coarser.
pub const REDIAL_STEP_WAIT: redial_step_kind = 2;
/// An attempt is out. Only an event loop that polls meanwhile sees this.
pub const REDIAL_STEP_IN_FLIGHT: redial_step_kind = 3;
/// The last response is the answer.
pub const REDIAL_STEP_DONE: redial_step_kind = 4;
/// The call has ended without an answer.
pub const REDIAL_STEP_STOP: redial_step_kind = 5;
/// Send the caller's request, changed by `hop`, to the redirect's target, or decline to. This kind
/// and the next two come only from the `redial_call_on_*` functions.
pub const REDIAL_STEP_FOLLOW: redial_step_kind = 6;
/// Send the last request again, at once.
pub const REDIAL_STEP_RESEND: redial_step_kind = 7;
/// Wait up to `delay_ns` for one more piece of the body. Whatever comes, hand in the response again.
pub const REDIAL_STEP_READ: redial_step_kind = 8;

/// Why a call waits: a `REDIAL_WAIT_*`, or 0 for none. Later releases may add reasons.
pub type redial_wait_reason = i32;
/// Before a retry, for the policy's own time.
pub const REDIAL_WAIT_BACKOFF: redial_wait_reason = 1;
/// Before a retry, for the time that the server asked.
pub const REDIAL_WAIT_HINT: redial_wait_reason = 2;
/// A throttle has paused the key, or the call's scope of it.
pub const REDIAL_WAIT_PAUSE: redial_wait_reason = 3;
/// For the call's turn under the rate limit.
pub const REDIAL_WAIT_RATE_LIMIT: redial_wait_reason = 4;
/// For a slot under a cap on calls in flight.
pub const REDIAL_WAIT_CONCURRENCY: redial_wait_reason = 5;
/// For the call's turn under a limit that was learned from refusals.
pub const REDIAL_WAIT_LEARNED: redial_wait_reason = 6;
/// For the call's turn under a limit that the server advertises.
pub const REDIAL_WAIT_ADVERTISED: redial_wait_reason = 7;
/// For the server to come back.
pub const REDIAL_WAIT_OUTAGE: redial_wait_reason = 8;
/// For a grant from the fleet's store.
pub const REDIAL_WAIT_FLEET: redial_wait_reason = 9;

/// Where the server is with an attempt: a `REDIAL_PHASE_*`, or 0 if the policy has no
/// `server_deadline`.
pub type redial_phase = i32;
/// At work: under "expand", before 150 s.
pub const REDIAL_PHASE_CAPTURE: redial_phase = 1;
/// Working out why it timed out, though a result can still win: from 150 s.
pub const REDIAL_PHASE_CLASSIFICATION: redial_phase = 2;
/// Only the answer's transit is left: from 155 s.
pub const REDIAL_PHASE_DELIVERY: redial_phase = 3;

/// Why an attempt brought no response: a `REDIAL_FAILURE_*`, or 0 for none.
pub type redial_failure = i32;
/// There is proof that the server never took the request: DNS, connect, handshake.
pub const REDIAL_FAILURE_NOT_SENT: redial_failure = 1;
/// The request can never be sent: a refused certificate, a bad URL.
pub const REDIAL_FAILURE_PERMANENT: redial_failure = 2;
/// The attempt's timeout ran out.
pub const REDIAL_FAILURE_TIMED_OUT: redial_failure = 3;
/// Anything else, and every case of doubt.
pub const REDIAL_FAILURE_INTERRUPTED: redial_failure = 4;

/// Why a call stopped: a `REDIAL_STOP_*`. Later releases may add reasons.
pub type redial_stop_reason = i32;
/// The same request would fail again.
pub const REDIAL_STOP_REJECTED: redial_stop_reason = 1;
/// The request may have run. Only a person or the application may send it again.
pub const REDIAL_STOP_OUTCOME_UNKNOWN: redial_stop_reason = 2;
/// `max_attempts` sends have been made.
pub const REDIAL_STOP_ATTEMPTS_EXHAUSTED: redial_stop_reason = 3;
/// The call's deadline leaves no time for another attempt.
pub const REDIAL_STOP_DEADLINE: redial_stop_reason = 4;
/// The wait would be longer than the policy's `max_wait_ms`.
pub const REDIAL_STOP_WAIT_TOO_LONG: redial_stop_reason = 5;
/// The key's retry budget is spent.
pub const REDIAL_STOP_BUDGET_EXHAUSTED: redial_stop_reason = 6;
/// The month's or the account's allowance is spent.
pub const REDIAL_STOP_QUOTA_EXHAUSTED: redial_stop_reason = 7;
/// The breaker is open.
pub const REDIAL_STOP_CIRCUIT_OPEN: redial_stop_reason = 8;
/// The caller gave up.
pub const REDIAL_STOP_CANCELLED: redial_stop_reason = 9;

/// An enum of the core that has a number and a NUL-terminated name in C.
pub trait Coded: Sized {
    fn code(self) -> i32;
    fn from_code(code: i32) -> Checked<Self>;
    fn name(code: i32) -> *const c_char;
}

/// A variant that is left out fails to compile, and a name that is not the core's fails a test.
macro_rules! coded {
    ($($type:ident { $($variant:ident = $code:ident, $name:literal;)* })*) => {
        $(impl Coded for $type {
            fn code(self) -> i32 {
                match self { $(Self::$variant => $code,)* }
            }
            fn from_code(code: i32) -> Checked<Self> {
                match code { $($code => Ok(Self::$variant),)* _ => Err(REDIAL_ERR_ARGUMENT) }
            }
            fn name(code: i32) -> *const c_char {
                match code { $($code => $name.as_ptr(),)* _ => ptr::null() }
            }
        })*

        #[test]
        fn names_are_the_cores() {
            $($(assert_eq!($name.to_str(), Ok($type::$variant.as_str()));)*)*
        }
    };
}

coded! {
    WaitReason {
        Backoff = REDIAL_WAIT_BACKOFF, c"backoff";
        Hint = REDIAL_WAIT_HINT, c"hint";
        Pause = REDIAL_WAIT_PAUSE, c"pause";
        RateLimit = REDIAL_WAIT_RATE_LIMIT, c"rate_limit";
        Concurrency = REDIAL_WAIT_CONCURRENCY, c"concurrency";
        Learned = REDIAL_WAIT_LEARNED, c"learned_limit";
        Advertised = REDIAL_WAIT_ADVERTISED, c"advertised_limit";
        Outage = REDIAL_WAIT_OUTAGE, c"outage";
        Fleet = REDIAL_WAIT_FLEET, c"fleet";
    }
    Phase {
        Capture = REDIAL_PHASE_CAPTURE, c"capture";
        Classification = REDIAL_PHASE_CLASSIFICATION, c"classification";
        Delivery = REDIAL_PHASE_DELIVERY, c"delivery";
    }
    Failure {
        NotSent = REDIAL_FAILURE_NOT_SENT, c"not_sent";
        Permanent = REDIAL_FAILURE_PERMANENT, c"permanent";
        TimedOut = REDIAL_FAILURE_TIMED_OUT, c"timed_out";
        Interrupted = REDIAL_FAILURE_INTERRUPTED, c"interrupted";
    }
    StopReason {
        Rejected = REDIAL_STOP_REJECTED, c"rejected";
        OutcomeUnknown = REDIAL_STOP_OUTCOME_UNKNOWN, c"outcome_unknown";
        AttemptsExhausted = REDIAL_STOP_ATTEMPTS_EXHAUSTED, c"attempts_exhausted";
        Deadline = REDIAL_STOP_DEADLINE, c"deadline";
        WaitTooLong = REDIAL_STOP_WAIT_TOO_LONG, c"wait_too_long";
        BudgetExhausted = REDIAL_STOP_BUDGET_EXHAUSTED, c"budget_exhausted";
        QuotaExhausted = REDIAL_STOP_QUOTA_EXHAUSTED, c"quota_exhausted";
        CircuitOpen = REDIAL_STOP_CIRCUIT_OPEN, c"circuit_open";
        Cancelled = REDIAL_STOP_CANCELLED, c"cancelled";
    }
}

pub fn refusal(error: ReplyError) -> redial_result {
    match error {
        ReplyError::NotInFlight { .. } => REDIAL_ERR_NOT_IN_FLIGHT,
        ReplyError::NotFinal { .. } => REDIAL_ERR_NOT_FINAL,
    }
}

pub fn http_status(status: i32) -> Checked<u16> {
    status.try_into().map_err(|_| REDIAL_ERR_ARGUMENT)
}

/// What a result code means, in a few words. The string is static, and never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn redial_result_message(result: redial_result) -> *const c_char {
    let message = match result {
        REDIAL_OK => c"success",
        REDIAL_ERR_NULL => c"a required pointer is NULL",
        REDIAL_ERR_ARGUMENT => c"an integer or a flag is unknown, out of range or contradictory",
        REDIAL_ERR_SIZE => c"a struct's size is not set, or it sets a field of a newer release",
        REDIAL_ERR_UTF8 => c"the text is not UTF-8",
        REDIAL_ERR_POLICY => c"the policy is unknown or invalid",
        REDIAL_ERR_STATE_DAMAGED => c"the saved state is damaged",
        REDIAL_ERR_STATE_NEWER => c"the saved state comes from a newer release",
        REDIAL_ERR_NOT_IN_FLIGHT => c"the attempt is not in flight",
        REDIAL_ERR_NOT_FINAL => c"the status is under 200; pass the response that follows it",
        REDIAL_ERR_NOT_STOPPED => c"no poll of the call has given a stop",
        REDIAL_ERR_PANIC => c"an internal fault in redial",
        _ => c"an unknown result code",
    };
    message.as_ptr()
}

/// The name in JSON and logs, such as "rate_limit". Static; NULL for 0 or an unknown value.
#[unsafe(no_mangle)]
pub extern "C" fn redial_wait_reason_name(reason: redial_wait_reason) -> *const c_char {
    WaitReason::name(reason)
}

/// The name in JSON and logs, such as "capture". Static; NULL for 0 or an unknown value.
#[unsafe(no_mangle)]
pub extern "C" fn redial_phase_name(phase: redial_phase) -> *const c_char {
    Phase::name(phase)
}

/// The name in JSON and logs, such as "not_sent". Static; NULL for 0 or an unknown value.
#[unsafe(no_mangle)]
pub extern "C" fn redial_failure_name(failure: redial_failure) -> *const c_char {
    Failure::name(failure)
}

/// The name in JSON and logs, such as "outcome_unknown". Static; NULL for an unknown value.
#[unsafe(no_mangle)]
pub extern "C" fn redial_stop_reason_name(reason: redial_stop_reason) -> *const c_char {
    StopReason::name(reason)
}
