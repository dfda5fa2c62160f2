//! Policies.

use std::ffi::{CStr, c_char};

use super::basics::{redial_bytes, redial_text};
use super::boundary::{bytes, explain, free, give, guard, reset, shared, utf8};
use super::codes::{REDIAL_ERR_POLICY, REDIAL_ERR_UTF8, redial_result};
use crate::Policy;

/// What replies mean and how long to wait. It never changes, so threads may share it.
pub struct redial_policy(pub Policy);

/// Makes the built-in policy of this NUL-terminated name, such as "expand" or "http".
///
/// `error` may be NULL. With `REDIAL_ERR_POLICY` it lists the names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_builtin(
    name: *const c_char,
    out: *mut *mut redial_policy,
    error: *mut redial_text,
) -> redial_result {
    guard(|| {
        let (error, out) = (reset(error).ok(), reset(out)?);
        shared(name)?;
        let policy = Policy::builtin(utf8(CStr::from_ptr(name).to_bytes())?).map_err(|cause| {
            explain(error, cause);
            REDIAL_ERR_POLICY
        })?;
        *out = give(redial_policy(policy));
        Ok(())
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
    guard(|| {
        let (error, out) = (reset(error).ok(), reset(out)?);
        let json = bytes(json, json_len)?;
        let policy = Policy::from_json(json).map_err(|cause| {
            explain(error, cause);
            let is_misencoded = json.len() <= Policy::MAX_JSON && utf8(json).is_err();
            if is_misencoded { REDIAL_ERR_UTF8 } else { REDIAL_ERR_POLICY }
        })?;
        *out = give(redial_policy(policy));
        Ok(())
    })
}

/// Writes the policy as a document that inherits nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_to_json(
    policy: *const redial_policy,
    out: *mut redial_text,
) -> redial_result {
    guard(|| {
        let out = reset(out)?;
        *out = redial_text::new(shared(policy)?.0.to_json());
        Ok(())
    })
}

/// Frees a policy. Retriers that were made from it go on working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_policy_free(policy: *mut redial_policy) {
    free(policy);
}
