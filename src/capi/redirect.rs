//! The rule for following redirects.

use std::ffi::c_char;

use super::boundary::{answer, text};
use super::codes::http_status;
use crate::redirect;

/// Follow the redirect, and tell `redial_call_redirected`. Unless `REDIAL_HOP_AS_GET` is set too,
/// the method and the body stay, so don't follow if you can't send the body again.
pub const REDIAL_HOP_FOLLOW: u32 = 1;
/// Send a GET, with no body and no Content-* header.
pub const REDIAL_HOP_AS_GET: u32 = 2;
/// The hop leaves the origin. It and all later hops of the attempt carry no credentials, and only
/// the headers that `redial_header_is_harmless` allows.
pub const REDIAL_HOP_OTHER_ORIGIN: u32 = 4;

/// Whether and how to follow a response with a Location: `REDIAL_HOP_*`, or'ed together. With 0,
/// which bad arguments give too, hand the response in as the attempt's reply.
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
        Ok(redirect::follow(status, method, idempotent, from, to, hops).map_or(0, |hop| {
            REDIAL_HOP_FOLLOW
                | if hop.as_get { REDIAL_HOP_AS_GET } else { 0 }
                | if hop.other_origin { REDIAL_HOP_OTHER_ORIGIN } else { 0 }
        }))
    })
}

/// Whether a request's header of this name, in any letter case, may be sent to another origin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_header_is_harmless(name: *const c_char, name_len: usize) -> bool {
    answer(|| text(name, name_len).map(redirect::is_harmless))
}
