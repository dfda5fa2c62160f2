//! What one call may do differently from its policy.

use std::num::NonZeroU64;
use std::time::Duration;

use super::route::{Path, origin_of};
use crate::base::time::{NEVER, Nanos, Tick, nanos};
use crate::policy::{Policy, Routes, Settings};
use crate::reply::{Headers, Request};

/// One call's options. Whatever is left unset comes from the policy.
///
/// ```
/// use redial::CallOptions;
/// use std::time::Duration;
///
/// let options = CallOptions::new().idempotent(true).deadline(Duration::from_secs(30));
/// assert!(options.is_idempotent());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CallOptions {
    pub(crate) idempotent: Option<bool>,
    pub(crate) deadline: Option<Nanos>,
    pub(crate) max_queue: Option<Nanos>,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) attempt_timeout: Option<Nanos>,
    pub(crate) min_attempt: Option<Nanos>,
    priority: i32,
    pub(crate) cost: Option<u64>,
    pub(crate) key: Option<NonZeroU64>,
    pub(crate) scope: Option<NonZeroU64>,
    pub(crate) routes: Routes,
    /// The request is known to be no GET or HEAD.
    pub(crate) is_write: bool,
    /// The cost is the policy's estimate, and not the caller's word.
    pub(crate) is_cost_estimated: bool,
    pub(crate) origin: u64,
    pub(crate) path: Path,
}

impl CallOptions {
    /// The policy's settings, for a request that is not idempotent.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether sending the request twice is harmless. Only then is it sent again after an
    /// attempt that may have run.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = Some(idempotent);
        self
    }

    /// The time allowed for the whole call, waits included.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = Some(nanos(deadline));
        self
    }

    /// The longest that the call may wait in its key's queue, in all, before it stops as
    /// [`WaitTooLong`](crate::StopReason::WaitTooLong). Zero means send now or stop. Unlike a
    /// deadline, it never cuts a slow answer short.
    pub fn max_queue(mut self, longest: Duration) -> Self {
        self.max_queue = Some(nanos(longest));
        self
    }

    /// The most sends in all. The first is always allowed, so 0 acts as 1.
    pub fn max_attempts(mut self, max_attempts: u32) -> Self {
        self.max_attempts = Some(max_attempts);
        self
    }

    /// The time allowed for each attempt.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.attempt_timeout = Some(nanos(timeout));
        self
    }

    /// The least of the deadline that must be left after a wait, for the wait to be worth making.
    pub fn min_attempt(mut self, min_attempt: Duration) -> Self {
        self.min_attempt = Some(nanos(min_attempt));
        self
    }

    /// Where the call stands in the key's queue: higher goes first. It is 0 by default.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// What the call takes from a limit that counts cost, such as tokens.
    pub fn cost(mut self, cost: u64) -> Self {
        (self.cost, self.is_cost_estimated) = (Some(cost), false);
        self
    }

    /// Makes the call on the key of this label, such as a tenant's name, which has limits of its
    /// own. Only a hash of the label is kept.
    pub fn key(mut self, label: impl AsRef<[u8]>) -> Self {
        self.key = NonZeroU64::new(label_hash(label.as_ref()));
        self
    }

    /// Names the part of the key that a refusal of this call holds, in place of the policy's
    /// `scope`. Only a hash of the label is kept.
    pub fn scope(mut self, label: impl AsRef<[u8]>) -> Self {
        self.scope = NonZeroU64::new(label_hash(label.as_ref()));
        self.path = Path::default();
        self
    }

    /// Works out from the request whether it is idempotent, unless [`idempotent`](Self::idempotent)
    /// has said so. [`describe`](Self::describe) does more, and knows the policy's exceptions.
    ///
    /// GET, HEAD, OPTIONS, PUT and DELETE are, and so is a request with an `Idempotency-Key` or
    /// `X-Idempotency-Key` that is not blank.
    ///
    /// ```
    /// use redial::CallOptions;
    ///
    /// assert!(CallOptions::new().for_request("GET", &()).is_idempotent());
    /// assert!(!CallOptions::new().for_request("POST", &()).is_idempotent());
    /// assert!(CallOptions::new().for_request("POST", &[("Idempotency-Key", "7")]).is_idempotent());
    /// assert!(!CallOptions::new().idempotent(false).for_request("GET", &()).is_idempotent());
    /// ```
    pub fn for_request(mut self, method: &str, headers: &dyn Headers) -> Self {
        let request = Request::new(method, "").headers(headers);
        self.is_write = !matches!(method, "GET" | "HEAD");
        (self.idempotent).get_or_insert_with(|| {
            request.has_idempotent_method() || request.has_idempotency_key()
        });
        self
    }

    /// Fills in what the policy makes of the request: whether it is idempotent, which rules its
    /// method and path fit, its scope and its cost. What is already set stays. No text is kept.
    ///
    /// ```
    /// use redial::{CallOptions, Policy, Request};
    ///
    /// let request = Request::new("GET", "https://api.github.com/search/issues?q=retry");
    /// assert!(CallOptions::new().describe(&Policy::http(), &request).is_idempotent());
    /// ```
    pub fn describe(mut self, policy: &Policy, request: &Request<'_>) -> Self {
        let digest = policy.settings().digest(request);
        self.idempotent.get_or_insert_with(|| policy.settings().requests.is_idempotent(request));
        self.routes = digest.routes;
        self.is_write = !matches!(request.method, "GET" | "HEAD");
        self.origin = origin_of(request);
        // A scope of the caller's is held as a whole, so its routes play no part.
        if self.scope.is_none() {
            (self.scope, self.path) = (NonZeroU64::new(digest.scope), Path::of(request));
        }
        if self.cost.is_none() {
            (self.cost, self.is_cost_estimated) = (digest.cost, true);
        }
        self
    }

    /// Whether sending the request twice is harmless.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent.unwrap_or(false)
    }

    pub(crate) fn key_hash(&self) -> Option<u64> {
        self.key.map(u64::from)
    }

    #[inline]
    pub(crate) fn resolve(&self, policy: &Settings, start: Tick) -> Resolved {
        Resolved {
            idempotent: self.is_idempotent(),
            deadline: self.deadline.or(policy.deadline).map_or(NEVER, |d| start.saturating_add(d)),
            max_queue: self.max_queue.or(policy.max_queue).unwrap_or(NEVER),
            max_attempts: self.max_attempts.unwrap_or(policy.max_attempts),
            attempt_timeout: self.attempt_timeout.unwrap_or(policy.attempt_timeout),
            min_attempt: self.min_attempt.unwrap_or(policy.min_attempt),
            priority: self.priority,
            demand: Demand {
                origin: self.origin,
                scope: self.scope.map_or(0, u64::from),
                path: self.path,
                cost: self.cost.unwrap_or(0),
                is_cost_estimated: self.is_cost_estimated,
            },
            routes: self.routes,
            is_write: self.is_write,
        }
    }
}

impl Policy {
    /// Whether the decision on a response needs more of its body than `body`, the decoded bytes
    /// that have come so far.
    ///
    /// A driver reads while this is true, until the body ends or breaks or
    /// [`MAX_BODY_WAIT`](crate::MAX_BODY_WAIT) has passed, and then hands in what it has.
    ///
    /// ```
    /// use redial::{CallOptions, Policy};
    ///
    /// assert!(Policy::http().needs_body(&CallOptions::new(), 503, &(), b""));
    /// assert!(!Policy::http().needs_body(&CallOptions::new(), 200, &(), b""));
    /// ```
    pub fn needs_body(
        &self,
        options: &CallOptions,
        status: u16,
        headers: &dyn Headers,
        body: &[u8],
    ) -> bool {
        self.settings().needs_body(options.routes, status, headers, body)
    }
}

/// Stands for a label. It is never 0, and is the same in every release, since it is saved.
pub(crate) fn label_hash(label: &[u8]) -> u64 {
    siphasher::sip::SipHasher13::new().hash(label).max(1)
}

/// A call's options, with the policy's settings filled in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resolved {
    pub idempotent: bool,
    pub deadline: Tick,
    pub max_queue: Nanos,
    pub max_attempts: u32,
    pub attempt_timeout: Nanos,
    pub min_attempt: Nanos,
    pub priority: i32,
    pub demand: Demand,
    pub routes: Routes,
    pub is_write: bool,
}

/// All that the limits need to know of a call. What it doesn't have is 0.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    pub origin: u64,
    pub scope: u64,
    pub path: Path,
    pub cost: u64,
    pub is_cost_estimated: bool,
}

impl Resolved {
    /// The longest wait from `now` that leaves time for an attempt, if that is at least `wait`.
    pub(crate) fn room_for(&self, wait: Nanos, now: Tick) -> Option<Nanos> {
        if self.deadline == NEVER {
            return Some(Nanos::MAX);
        }
        let room = self.deadline.checked_sub(now)?.checked_sub(self.min_attempt.max(1))?;
        (room >= wait).then_some(room)
    }

    /// The timeout of an attempt that is sent `now`.
    #[inline]
    pub(crate) fn timeout(&self, now: Tick) -> Nanos {
        self.attempt_timeout.min(self.deadline.saturating_sub(now))
    }
}
