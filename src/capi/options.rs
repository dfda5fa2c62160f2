//! One call's options.

use std::ffi::c_char;
use std::mem::offset_of;
use std::num::NonZeroU64;

use super::boundary::{Growable, answer, bytes, fill, guard, read, text};
use super::codes::{Checked, REDIAL_ERR_ARGUMENT, redial_result};
use super::request::HeaderLines;
use crate::CallOptions;
use crate::attempt::Sending;
use crate::decide::label_hash;

/// Sending the request twice is harmless. Only then is it sent again after an attempt that may have run.
pub const REDIAL_OPTION_IDEMPOTENT: u32 = 1;
/// It is not, whatever `redial_options_for_request` would make of its method and headers.
pub const REDIAL_OPTION_NOT_IDEMPOTENT: u32 = 2;
/// `max_attempts` is set.
pub const REDIAL_OPTION_MAX_ATTEMPTS: u32 = 4;
/// `deadline_ns` is set.
pub const REDIAL_OPTION_DEADLINE: u32 = 8;
/// `attempt_timeout_ns` is set.
pub const REDIAL_OPTION_ATTEMPT_TIMEOUT: u32 = 16;
/// `min_attempt_ns` is set.
pub const REDIAL_OPTION_MIN_ATTEMPT: u32 = 32;
/// `cost` is set.
pub const REDIAL_OPTION_COST: u32 = 64;
/// `max_queue_ns` is set.
pub const REDIAL_OPTION_MAX_QUEUE: u32 = 128;
/// Follow no redirect. One is then the attempt's reply.
pub const REDIAL_OPTION_FOLLOW_NONE: u32 = 256;
/// The body can't be sent twice. The call gets one attempt, no resend and no hop that needs it.
pub const REDIAL_OPTION_ONE_SHOT_BODY: u32 = 512;
/// The method is neither GET nor HEAD, so after a 301 or 302 the outcome is unknown. Describing a
/// request sets it.
pub const REDIAL_OPTION_WRITE: u32 = 1024;
const UNKNOWN_FLAGS: u32 = !2047;

/// Hashes of a request's origin and path, and whether its cost is an estimate. Copy it freely, and
/// don't store it: it means something only to this build of the library.
#[repr(C)]
#[derive(Default)]
pub struct redial_description {
    pub bits: [u64; 6],
}

impl redial_description {
    fn of(options: &CallOptions) -> Self {
        let &CallOptions { origin, path, routes, is_cost_estimated, .. } = options;
        let word = |four: &[u16]| four.iter().rfold(0, |word, &it| word << 16 | u64::from(it));
        let (first, last) = (word(&path.segments[..4]), word(&path.segments[4..]));
        // The options' own field holds only the first 64 routes.
        let flags = ((routes >> 64) as u64) << 1 | u64::from(is_cost_estimated);
        Self { bits: [origin, path.id, path.route.into(), first, last, flags] }
    }

    fn apply(&self, options: &mut CallOptions) {
        let [origin, id, route, first, last, flags] = self.bits;
        let segment = |index: usize| ([first, last][index / 4] >> (index % 4 * 16)) as u16;
        (options.origin, options.is_cost_estimated) = (origin, flags & 1 != 0);
        options.routes |= u128::from(flags >> 1) << 64;
        (options.path.id, options.path.route) = (id, route as u32);
        options.path.segments = std::array::from_fn(segment);
    }
}

/// What one call does differently from its policy. With no flags, or as a NULL pointer, it means
/// the policy's settings for a request that is not idempotent.
///
/// A field that has a flag counts only with it, since 0 is a value like any other there. One that
/// is not 0 and lacks its flag gives `REDIAL_ERR_ARGUMENT`.
#[repr(C)]
#[derive(Default)]
pub struct redial_options {
    /// Set it to `sizeof(redial_options)`.
    pub size: usize,
    /// `REDIAL_OPTION_*`, or'ed together.
    pub flags: u32,
    /// The most sends in all. The first is always allowed, so 0 acts as 1.
    pub max_attempts: u32,
    /// The time allowed for the whole call from its start, waits included.
    pub deadline_ns: u64,
    /// The time allowed for each attempt.
    pub attempt_timeout_ns: u64,
    /// The least of the deadline that must be left after a wait, for the wait to be worth making.
    pub min_attempt_ns: u64,
    /// If not 0, what `redial_retrier_take_woken` gives when the call can go before its wait is over.
    pub token: u64,
    /// If not 0, the `redial_label` of the key to make the call on, which has limits of its own.
    pub key: u64,
    /// If not 0, the `redial_label` of the part of the key that a refusal of this call holds.
    pub scope: u64,
    /// What the call takes from a limit that counts cost, such as tokens.
    pub cost: u64,
    /// Which of the policy's methods and paths fit. Only `redial_options_describe` should set it.
    pub routes: u64,
    /// Where the call stands in the key's queue: higher goes first.
    pub priority: i32,
    /// The longest that the call may wait in its key's queue, in all. 0 means send now or stop.
    pub max_queue_ns: u64,
    /// Only `redial_options_describe` should set it.
    pub described: redial_description,
}

unsafe impl Growable for redial_options {
    const FIRST_SIZE: usize = offset_of!(Self, token);
}

impl redial_options {
    /// NULL reads as no options.
    pub unsafe fn read(from: *const Self) -> Checked<Self> {
        if from.is_null() { Ok(Self::default()) } else { read(from) }
    }

    pub fn parse(&self) -> Checked<CallOptions> {
        let mut options = CallOptions::new().priority(self.priority);
        let has = |flag| self.flags & flag != 0;
        let given = |flag, value| match (has(flag), value) {
            (false, 1_u64..) => Err(REDIAL_ERR_ARGUMENT),
            (is_set, _) => Ok(is_set.then_some(value)),
        };
        let (yes, no) = (has(REDIAL_OPTION_IDEMPOTENT), has(REDIAL_OPTION_NOT_IDEMPOTENT));
        if (yes && no) || has(UNKNOWN_FLAGS) {
            return Err(REDIAL_ERR_ARGUMENT);
        }
        options.idempotent = (yes || no).then_some(yes);
        options.max_attempts =
            given(REDIAL_OPTION_MAX_ATTEMPTS, self.max_attempts.into())?.map(|it| it as u32);
        options.deadline = given(REDIAL_OPTION_DEADLINE, self.deadline_ns)?;
        options.attempt_timeout = given(REDIAL_OPTION_ATTEMPT_TIMEOUT, self.attempt_timeout_ns)?;
        options.min_attempt = given(REDIAL_OPTION_MIN_ATTEMPT, self.min_attempt_ns)?;
        options.max_queue = given(REDIAL_OPTION_MAX_QUEUE, self.max_queue_ns)?;
        options.cost = given(REDIAL_OPTION_COST, self.cost)?;
        (options.key, options.scope) = (NonZeroU64::new(self.key), NonZeroU64::new(self.scope));
        (options.routes, options.is_write) = (self.routes.into(), has(REDIAL_OPTION_WRITE));
        self.described.apply(&mut options);
        Ok(options)
    }

    pub fn sending(&self) -> Sending {
        Sending {
            follow_none: self.flags & REDIAL_OPTION_FOLLOW_NONE != 0,
            one_shot_body: self.flags & REDIAL_OPTION_ONE_SHOT_BODY != 0,
        }
    }

    /// Writes back what `describe` has learned of a request.
    pub unsafe fn change(
        options: *mut Self,
        describe: impl FnOnce(CallOptions) -> CallOptions,
    ) -> Checked {
        let mut own = read(options)?;
        let described = describe(own.parse()?);
        own.flags &= !REDIAL_OPTION_WRITE;
        for (flag, is_set) in [
            (REDIAL_OPTION_IDEMPOTENT, described.is_idempotent()),
            (REDIAL_OPTION_NOT_IDEMPOTENT, !described.is_idempotent()),
            (REDIAL_OPTION_WRITE, described.is_write),
            (REDIAL_OPTION_COST, described.cost.is_some()),
        ] {
            own.flags |= if is_set { flag } else { 0 };
        }
        (own.routes, own.cost) = (described.routes as u64, described.cost.unwrap_or(0));
        own.scope = described.scope.map_or(0, u64::from);
        own.described = redial_description::of(&described);
        fill(options, || Ok(own))
    }
}

/// Stands for a label, such as a tenant's name, in the options' `key` and `scope`. It is 0 only if
/// `label` is NULL and has a length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_label(label: *const c_char, label_len: usize) -> u64 {
    answer(|| bytes(label, label_len).map(label_hash))
}

/// Sets `REDIAL_OPTION_IDEMPOTENT` or `REDIAL_OPTION_NOT_IDEMPOTENT` from the request's method and
/// header lines, unless one of the two is set already. `redial_options_describe` does this and more.
///
/// GET, HEAD, OPTIONS, PUT and DELETE are idempotent, and so is a request with an Idempotency-Key
/// or X-Idempotency-Key that is not blank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn redial_options_for_request(
    options: *mut redial_options,
    method: *const c_char,
    method_len: usize,
    headers: *const c_char,
    headers_len: usize,
) -> redial_result {
    guard(|| {
        let (method, headers) = (text(method, method_len)?, bytes(headers, headers_len)?);
        redial_options::change(options, |it| it.for_request(method, &HeaderLines(headers)))
    })
}

#[test]
fn options_carry_all_that_describing_a_request_finds() {
    let request = crate::Request::new("POST", "https://host/v1/a/b/c/d/7/chat/completions");
    let request = request.body(br#"{"model": "m", "input": "some text"}"#);
    let describe = |options: CallOptions| {
        let mut options = options.describe(&crate::Policy::openai(), &request);
        options.routes |= 1 << 100;
        options
    };
    let mut options = redial_options { size: size_of::<redial_options>(), ..Default::default() };
    assert_eq!(unsafe { redial_options::change(&mut options, describe) }, Ok(()));
    assert_eq!(options.parse(), Ok(describe(CallOptions::new())));
}
