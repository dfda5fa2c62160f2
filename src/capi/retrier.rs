//! One key's shared state.

use std::ffi::c_char;
use std::sync::Arc;

use super::basics::{explain, redial_now, redial_text};
use super::boundary::{answer, bytes, free, give, guard, output, reset, shared};
use super::codes::*;
use super::policy::{give_policy, redial_policy};
use super::step::redial_charge;
use crate::base::woken::Woken;
use crate::{Charge, RestoreError, Retrier};

/// What all calls on one API key share: its queue, its limits and what has been learned.
/// Make one for each key; it is never given the key itself. It has a lock, so threads may share it.
pub struct redial_retrier {
    pub core: Retrier,
    pub woken: Arc<Woken>,
}

fn give_retrier(core: Retrier) -> *mut redial_retrier {
    give(redial_retrier { core, woken: Arc::default() })
}

/// Makes a retrier for an idle key.
///
/// The seed fixes every jittered wait. Outside tests pass `redial_fresh_seed()`, so that two
/// processes don't retry in step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_new(
    policy: *const redial_policy,
    seed: u64,
    out: *mut *mut redial_retrier,
) -> redial_result {
    output(out, || Ok(give_retrier(Retrier::new(shared(policy)?.0.clone(), seed))))
}

/// Makes a retrier that goes on from what `redial_retrier_save` wrote, under the same policy or another.
///
/// `error` may be NULL. With `REDIAL_ERR_STATE_DAMAGED` or `REDIAL_ERR_STATE_NEWER` it names the cause.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_restore(
    policy: *const redial_policy,
    seed: u64,
    saved: *const c_char,
    saved_len: usize,
    now: redial_now,
    out: *mut *mut redial_retrier,
    error: *mut redial_text,
) -> redial_result {
    let error = reset(error).ok();
    output(out, || {
        let (policy, saved) = (shared(policy)?.0.clone(), bytes(saved, saved_len)?);
        let restored = Retrier::restore(policy, seed, saved, now.into());
        restored.map(give_retrier).map_err(|cause| match cause {
            RestoreError::Damaged { .. } => explain(error, cause, REDIAL_ERR_STATE_DAMAGED),
            RestoreError::Newer { .. } => explain(error, cause, REDIAL_ERR_STATE_NEWER),
        })
    })
}

/// Writes what is worth keeping of the key's state as a JSON document.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_save(
    retrier: *const redial_retrier,
    now: redial_now,
    out: *mut redial_text,
) -> redial_result {
    output(out, || Ok(redial_text::new(shared(retrier)?.core.save(now.into()))))
}

/// Sets this month's count, from the API's own usage figures for instance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_set_month_count(
    retrier: *const redial_retrier,
    count: u64,
    now: redial_now,
) -> redial_result {
    guard(|| shared(retrier).map(|retrier| retrier.core.set_month_count(count, now.into())))
}

/// Ends the key's pause, after an upgrade of the plan for instance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_lift_pause(
    retrier: *const redial_retrier,
) -> redial_result {
    guard(|| shared(retrier).map(|retrier| retrier.core.lift_pause()))
}

/// Takes this policy's `rate_limit`, `max_in_flight` and `quota`, and nothing else of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_set_limits(
    retrier: *const redial_retrier,
    policy: *const redial_policy,
    now: redial_now,
) -> redial_result {
    guard(|| {
        shared(retrier)?.core.set_limits(&shared(policy)?.0, now.into());
        Ok(())
    })
}

/// Replaces a call's estimated cost with what the server says that it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_correct_cost(
    retrier: *const redial_retrier,
    charge: *const redial_charge,
    actual: u64,
    now: redial_now,
) -> redial_result {
    guard(|| {
        let [key, sent, cost, _] = shared(charge)?.bits;
        let charge = Charge { key, sent, cost };
        shared(retrier)?.core.correct_cost(charge, actual, now.into());
        Ok(())
    })
}

/// Gives the retrier of the key with this `redial_label`, for its usage or to save it. A call on it
/// is the same as one with that `key` in its options. The two retriers share their woken tokens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_key(
    retrier: *const redial_retrier,
    label: u64,
    out: *mut *mut redial_retrier,
) -> redial_result {
    output(out, || match (shared(retrier)?, label) {
        (_, 0) => Err(REDIAL_ERR_ARGUMENT),
        (redial_retrier { core, woken }, _) => {
            Ok(give(redial_retrier { core: core.key_by_hash(label), woken: woken.clone() }))
        }
    })
}

/// Gives the policy that the retrier was made with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_policy(
    retrier: *const redial_retrier,
    out: *mut *mut redial_policy,
) -> redial_result {
    output(out, || Ok(give_policy(shared(retrier)?.core.policy().clone())))
}

/// Takes the tokens of calls that should be polled now, and says how many it wrote. Repeat while
/// that is `capacity`. A token may come twice, or after its call was freed.
///
/// If any call has a `token`, take them whenever a step says `woken`, and after each other change
/// to the retrier or to one of its calls. Freeing a call is such a change, unless it has ended and
/// holds no slot. The tokens may be those of another thread's calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_take_woken(
    retrier: *const redial_retrier,
    tokens: *mut u64,
    capacity: usize,
) -> usize {
    answer(|| {
        let capacity = if tokens.is_null() { 0 } else { capacity };
        let woken = &shared(retrier)?.woken;
        for taken in 0..capacity {
            let Some(token) = woken.pop() else { return Ok(taken) };
            tokens.add(taken).write(token);
        }
        Ok(capacity)
    })
}

/// Frees a retrier. Its calls go on working, and the last of them frees the key's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_retrier_free(retrier: *mut redial_retrier) {
    free(retrier);
}
