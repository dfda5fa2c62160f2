//! Policies.

use std::ffi::{CStr, c_char, c_void};

use super::basics::{explain, redial_bytes, redial_text};
use super::boundary::{answer, bytes, free, give, guard, output, reset, shared, text, utf8};
use super::codes::{REDIAL_ERR_POLICY, REDIAL_ERR_UTF8, http_status, redial_result};
use super::options::redial_options;
use super::request::{HeaderLines, lossy, with_request};
use crate::{Policy, Request};

/// What replies mean and how long to wait. It never changes, so threads may share it.
pub struct redial_policy(pub Policy);

pub fn give_policy(policy: Policy) -> *mut redial_policy {
    give(redial_policy(policy))
}

/// Makes the built-in policy of this NUL-terminated name, such as "expand" or "http".
///
/// `error` may be NULL. With `REDIAL_ERR_POLICY` it lists the names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_builtin(
    name: *const c_char,
    out: *mut *mut redial_policy,
    error: *mut redial_text,
) -> redial_result {
    let error = reset(error).ok();
    output(out, || {
        shared(name)?;
        let policy = Policy::builtin(utf8(CStr::from_ptr(name).to_bytes())?);
        policy.map(give_policy).map_err(|cause| explain(error, cause, REDIAL_ERR_POLICY))
    })
}

/// The name of built-in policy number `index`, from 0; "none" past the last. The bytes are static.
#[unsafe(no_mangle)]
pub extern "C" fn redial_policy_builtin_name(index: usize) -> redial_bytes {
    redial_bytes::new(Policy::builtin_names().nth(index))
}

/// Reads a policy document of at most 1 MiB, such as `{"extends": "http", "max_attempts": 5}`.
///
/// `error` may be NULL. With `REDIAL_ERR_POLICY` or `REDIAL_ERR_UTF8` it names the key or the place,
/// and what is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_from_json(
    json: *const c_char,
    json_len: usize,
    out: *mut *mut redial_policy,
    error: *mut redial_text,
) -> redial_result {
    let error = reset(error).ok();
    output(out, || {
        let json = bytes(json, json_len)?;
        Policy::from_json(json).map(give_policy).map_err(|cause| {
            let is_misencoded = json.len() <= Policy::MAX_JSON && utf8(json).is_err();
            explain(error, cause, if is_misencoded { REDIAL_ERR_UTF8 } else { REDIAL_ERR_POLICY })
        })
    })
}

/// Writes the policy as a document that inherits nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_to_json(
    policy: *const redial_policy,
    out: *mut redial_text,
) -> redial_result {
    output(out, || Ok(redial_text::new(shared(policy)?.0.to_json())))
}

/// The policy's `deadline_ms`, or `UINT64_MAX` if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_deadline_ns(policy: *const redial_policy) -> u64 {
    policy.as_ref().and_then(|policy| policy.0.settings().deadline).unwrap_or(u64::MAX)
}

/// Whether describing this request reads its body; if not, you need not find the body's bytes.
/// With no method and no URL, whether that is so of any request. False for bad arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_reads_request_body(
    policy: *const redial_policy,
    method: *const c_char,
    method_len: usize,
    url: *const c_char,
    url_len: usize,
) -> bool {
    answer(|| {
        let policy = &shared(policy)?.0;
        Ok(match (text(method, method_len)?, &*lossy(url, url_len)?) {
            ("", "") => policy.reads_any_request_body(),
            (method, url) => policy.reads_request_body(&Request::new(method, url)),
        })
    })
}

/// Fills in what the policy makes of a request: whether it is idempotent, its `routes`, its `scope`
/// and its estimated `cost`. It leaves what you have set.
///
/// The body may be left out unless `redial_policy_reads_request_body` says otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_options_describe(
    options: *mut redial_options,
    policy: *const redial_policy,
    method: *const c_char,
    method_len: usize,
    url: *const c_char,
    url_len: usize,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
) -> redial_result {
    guard(|| {
        let (method, url) = ((method, method_len), (url, url_len));
        with_request(method, url, (headers, headers_len), (body, body_len), |request| {
            let policy = &shared(policy)?.0;
            redial_options::change(options, |options| options.describe(policy, request))
        })
    })
}

/// Whether a decision needs more of a response's body than this. `redial_call_respond` asks it by
/// itself. `options` are the call's, once described, or NULL. False for bad arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_needs_body(
    policy: *const redial_policy,
    options: *const redial_options,
    status: i32,
    headers: *const c_char,
    headers_len: usize,
    body: *const c_void,
    body_len: usize,
) -> bool {
    answer(|| {
        let (options, status) = (redial_options::read(options)?.parse()?, http_status(status)?);
        let headers = HeaderLines(bytes(headers, headers_len)?);
        Ok(shared(policy)?.0.needs_body(&options, status, &headers, bytes(body.cast(), body_len)?))
    })
}

/// Frees a policy. Retriers that were made from it go on working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_free(policy: *mut redial_policy) {
    free(policy);
}
