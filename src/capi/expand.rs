//! The Expand API's own parts.

use std::ffi::c_void;

use super::basics::redial_text;
use super::boundary::{bytes, guard, reset};
use super::codes::{http_status, redial_result};
use crate::{Decision, Now, Policy, Reply, Situation, decide};

/// Reads the tag of an error from the Expand API, as the "expand" policy does: even from a body
/// that starts with a byte-order mark or is cut off after the tag.
///
/// `*out` is "none" under status 400, and for a body with no tag. A tag may hold a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_expand_tag(
    status: i32,
    body: *const c_void,
    body_len: usize,
    out: *mut redial_text,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        let reply = Reply::response(http_status(status)?, &(), bytes(body.cast(), body_len)?);
        let situation = Situation::new(1, Now::from_nanos(0, 0), 0);
        let tag = match decide(&Policy::expand(), reply, &situation) {
            Ok(Decision::Retry(retry)) => retry.tag().map(redial_text::new),
            Ok(Decision::Stop(stop)) => stop.tag().map(redial_text::new),
            Ok(Decision::Done) | Err(_) => None,
        };
        *out = tag.unwrap_or_default();
        Ok(())
    })
}
