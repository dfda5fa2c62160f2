//! Error responses of the Expand API.

use std::ffi::c_void;

use super::basics::redial_text;
use super::boundary::{bytes, guard, reset};
use super::codes::{http_status, redial_result};
use crate::expand::ApiError;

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
        let error = ApiError::new(http_status(status)?, bytes(body.cast(), body_len)?);
        *out = error.tag().map(redial_text::new).unwrap_or_default();
        Ok(())
    })
}

/// Describes an error from the Expand API in one line that is safe to log: its meaning, status and
/// tag, and what the server says of it. Any body gives a description.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_expand_message(
    status: i32,
    body: *const c_void,
    body_len: usize,
    out: *mut redial_text,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        *out = redial_text::new(ApiError::new(http_status(status)?, bytes(body.cast(), body_len)?));
        Ok(())
    })
}
