//! Error responses of the Expand API.

use std::ffi::c_void;

use super::basics::redial_text;
use super::boundary::{bytes, output};
use super::codes::{http_status, redial_result};
use crate::expand::ApiError;
use crate::expand::object::{self, Object};

/// Reads the tag of an error from the Expand API, as the "expand" policy does: even from a body
/// that starts with a byte-order mark or is cut off after the tag.
///
/// `*out` is "none" for a body with no tag, and under status 400 for any tag but `FetchOriginError`.
/// A tag may hold a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_expand_tag(
    status: i32,
    body: *const c_void,
    body_len: usize,
    out: *mut redial_text,
) -> redial_result {
    output(out, || {
        let error = ApiError::new(http_status(status)?, bytes(body.cast(), body_len)?);
        Ok(error.tag().map(redial_text::new).unwrap_or_default())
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
    output(out, || {
        Ok(redial_text::new(ApiError::new(http_status(status)?, bytes(body.cast(), body_len)?)))
    })
}

/// Gives the fields of an error from the Expand API as a valid JSON object, for your own parser.
///
/// It has the top-level fields that end before the body breaks off, and so is `{}` for a body that is
/// no JSON object. Of a repeated name it has the first. A value that can't be read is `null`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_expand_fields(
    body: *const c_void,
    body_len: usize,
    out: *mut redial_text,
) -> redial_result {
    output(out, || {
        Ok(redial_text::new(Object(&object::text(bytes(body.cast(), body_len)?)).mended()))
    })
}
