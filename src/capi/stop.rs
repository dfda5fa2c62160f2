//! Why a call ended without an answer.

use std::ffi::c_char;

use super::basics::redial_bytes;
use super::boundary::{free, give};
use super::codes::{Coded, redial_failure, redial_stop_reason, redial_wait_reason};
use crate::Stop;
use crate::base::time::nanos;

/// The end of a call that was not done. redial allocates it, and it and all that it points to last
/// until `redial_stop_free`. Only read it; then threads may share it.
#[repr(C)]
pub struct redial_stop {
    /// Its size in the library that made it. Later releases may add fields.
    pub size: usize,
    /// One NUL-terminated sentence that a person can act on. It is safe to log.
    pub message: *const c_char,
    /// The last response's tag, or "none". The server's text: show it through `redial_printable`.
    pub tag: redial_bytes,
    /// The last response's body, up to `REDIAL_MAX_BODY`. Of a success, only what a rule asked to
    /// see. Never "none".
    pub body: redial_bytes,
    /// The least time to leave before a deliberate retry, if `has_retry_in`.
    pub retry_in_ns: u64,
    /// Why the call stopped.
    pub reason: redial_stop_reason,
    /// How the last attempt failed, or 0 if it did not.
    pub failure: redial_failure,
    /// The status of the last response that any attempt brought, or 0.
    pub status: i32,
    /// How many sends were made.
    pub attempts: u32,
    /// There is a time to give in `retry_in_ns`, which may be 0.
    pub has_retry_in: bool,
    /// A deliberate retry makes sense: always, but for `REDIAL_STOP_REJECTED`.
    pub retryable: bool,
    /// An attempt may have run on the server, so that a retry could do its work twice.
    pub may_have_run: bool,
    /// The call's `redial_call_id`.
    pub call_id: u64,
    /// The limit that made the call wait, or 0.
    pub held_by: redial_wait_reason,
    /// No layer above should retry: add "x-should-retry: false" to the response that you hand on.
    pub forbids_retry: bool,
}

/// The view that C sees, followed by the owners of the heap memory that it points to.
#[repr(C)]
struct OwnedStop {
    view: redial_stop,
    stop: Stop,
    message: String,
}

pub fn give_stop(stop: Stop) -> *mut redial_stop {
    let message = format!("{stop}\0");
    let view = redial_stop {
        size: size_of::<redial_stop>(),
        message: message.as_ptr().cast(),
        tag: redial_bytes::new(stop.tag()),
        body: redial_bytes::new(Some(stop.body())),
        retry_in_ns: stop.retry_in().map_or(0, nanos),
        reason: stop.reason().code(),
        failure: stop.failure().map_or(0, Coded::code),
        status: stop.status().map_or(0, i32::from),
        attempts: stop.attempts(),
        has_retry_in: stop.retry_in().is_some(),
        retryable: stop.is_retryable(),
        may_have_run: stop.may_have_run(),
        call_id: stop.call_id(),
        held_by: stop.held_by().map_or(0, Coded::code),
        forbids_retry: stop.forbids_retry(),
    };
    give(OwnedStop { view, stop, message }).cast()
}

/// Frees a stop, with its message, tag and body.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_stop_free(stop: *mut redial_stop) {
    free(stop.cast::<OwnedStop>());
}
