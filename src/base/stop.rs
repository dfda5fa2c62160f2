//! Why a call ended without an answer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::base::failure::Failure;
use crate::base::history::History;
use crate::base::time::{MILLISECOND, Nanos, SECOND};
use crate::base::wait::WaitReason;

/// Why a call stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// The same request would fail again.
    Rejected,
    /// The request may have run. Only a person or the application may send it again.
    OutcomeUnknown,
    /// `max_attempts` sends have been made.
    AttemptsExhausted,
    /// The call's deadline leaves no time for another attempt.
    Deadline,
    /// The wait would be longer than `max_wait_ms`, or the time in the queue longer than `max_queue_ms`.
    WaitTooLong,
    /// The origin's retry budget is spent.
    BudgetExhausted,
    /// The month's or the account's allowance is spent.
    QuotaExhausted,
    /// The breaker is open.
    CircuitOpen,
    /// The caller gave up.
    Cancelled,
}

impl StopReason {
    /// The name in JSON and logs, such as `outcome_unknown`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::AttemptsExhausted => "attempts_exhausted",
            Self::Deadline => "deadline",
            Self::WaitTooLong => "wait_too_long",
            Self::BudgetExhausted => "budget_exhausted",
            Self::QuotaExhausted => "quota_exhausted",
            Self::CircuitOpen => "circuit_open",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The end of a call that was not done. It prints as one sentence that a person can act on.
///
/// ```
/// use redial::{CallOptions, Policy, Reply, Retrier, Step, StopReason};
///
/// let now = redial::driver::now();
/// let mut call = Retrier::new(Policy::expand(), 1).call(CallOptions::new(), now);
/// call.poll(now);
/// call.handle_reply(1, Reply::response(504, &(), br#"{"_tag":"FetchCaptureTimeout"}"#), now)?;
///
/// let Step::Stop(stop) = call.poll(now) else { panic!("a tagged 504 is not retried") };
/// assert_eq!(stop.reason(), StopReason::OutcomeUnknown);
/// assert_eq!(stop.tag(), Some("FetchCaptureTimeout"));
/// assert!(stop.may_have_run() && stop.is_retryable());
/// # Ok::<(), redial::ReplyError>(())
/// ```
#[derive(Clone)]
pub struct Stop(Arc<Details>);

/// Two calls may end the same way, so their ids play no part.
impl PartialEq for Stop {
    fn eq(&self, other: &Self) -> bool {
        let (this, other) = (&self.0, &other.0);
        (this.cause, this.attempts, &this.history) == (other.cause, other.attempts, &other.history)
    }
}

impl Eq for Stop {}

struct Details {
    cause: Cause,
    call_id: u64,
    attempts: u32,
    history: History,
}

/// The part of a stop that a rule decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cause {
    pub reason: StopReason,
    pub retry_in: Option<Nanos>,
    pub held_by: Option<WaitReason>,
}

impl Cause {
    pub(crate) fn held_by(self, limit: impl Into<Option<WaitReason>>) -> Self {
        Self { held_by: limit.into(), ..self }
    }
}

impl StopReason {
    pub(crate) fn retry_in(self, retry_in: impl Into<Option<Nanos>>) -> Cause {
        Cause { reason: self, retry_in: retry_in.into(), held_by: None }
    }
}

impl Stop {
    pub(crate) fn new(cause: Cause, call_id: u64, attempts: u32, history: History) -> Self {
        Self(Arc::new(Details { cause, call_id, attempts, history }))
    }

    /// Why the call stopped.
    pub fn reason(&self) -> StopReason {
        self.0.cause.reason
    }

    /// The least time to leave before a deliberate retry, if there is one to give.
    pub fn retry_in(&self) -> Option<Duration> {
        self.0.cause.retry_in.map(Duration::from_nanos)
    }

    /// Whether a deliberate retry makes sense: always, but for [`StopReason::Rejected`].
    pub fn is_retryable(&self) -> bool {
        self.reason() != StopReason::Rejected
    }

    /// Whether any attempt may have run on the server, so that a retry could do its work twice.
    pub fn may_have_run(&self) -> bool {
        self.0.history.may_have_run
    }

    /// Whether a retry loop above redial should leave the request alone, since redial has retried
    /// it or it may have run. Drivers say so to an SDK with `x-should-retry: false`.
    pub fn forbids_retry(&self) -> bool {
        self.attempts() > 1 || self.may_have_run()
    }

    /// What kept the call from being sent, if it stopped while waiting or could never fit.
    pub fn held_by(&self) -> Option<WaitReason> {
        self.0.cause.held_by
    }

    /// The [id](crate::Call::id) of the call; 0 from [`decide`](crate::decide).
    pub fn call_id(&self) -> u64 {
        self.0.call_id
    }

    /// How many sends were made.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// The status of the last response, if any attempt brought one.
    pub fn status(&self) -> Option<u16> {
        self.0.history.status
    }

    /// The tag of the last response. It is the server's text: show it through [`Printable`](crate::Printable).
    pub fn tag(&self) -> Option<&str> {
        self.0.history.tag()
    }

    /// The body of the last response, up to [`MAX_BODY`](crate::MAX_BODY). Of a success, only
    /// what a rule asked to see.
    pub fn body(&self) -> &[u8] {
        self.0.history.body()
    }

    /// How the last attempt failed, if it brought no response.
    pub fn failure(&self) -> Option<Failure> {
        self.0.history.failure
    }

    pub(crate) fn history(&self) -> &History {
        &self.0.history
    }
}

impl std::error::Error for Stop {}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use StopReason::*;

        let limit = self.held_by().map(WaitReason::spoken);
        if let (Rejected, Some(limit)) = (self.reason(), limit) {
            return write!(f, "the request costs more than {limit} ever allows; make it smaller");
        }
        match self.reason() {
            Rejected => f.write_str("the request would fail again"),
            OutcomeUnknown => f.write_str("the request may have run"),
            AttemptsExhausted if self.attempts() == 1 => f.write_str("the only attempt failed"),
            AttemptsExhausted => write!(f, "all {} attempts failed", self.attempts()),
            Deadline => f.write_str("the deadline leaves no time for an attempt"),
            WaitTooLong => {
                f.write_str("the wait is longer than max_wait_ms or max_queue_ms allows")
            }
            BudgetExhausted => {
                f.write_str("so many calls are failing that the retry budget is spent")
            }
            QuotaExhausted => f.write_str("the quota is spent"),
            CircuitOpen => f.write_str("the breaker is open after failures in a row"),
            Cancelled => f.write_str("the call was cancelled"),
        }?;
        match (self.attempts(), limit) {
            (0, None) => f.write_str(" (it was never sent)"),
            (0, Some(limit)) => write!(f, " (it was never sent: {limit} held it)"),
            _ => self.0.history.write_last_reply(f),
        }?;
        if let (1.., Some(limit)) = (self.attempts(), limit) {
            write!(f, ", while {limit} held it")?;
        }
        match (self.reason(), self.0.cause.retry_in) {
            (OutcomeUnknown, Some(wait @ 1..)) => {
                write!(f, "; send it again only on purpose, after {}", Spoken(wait))
            }
            (OutcomeUnknown, _) => f.write_str("; send it again only on purpose"),
            (Cancelled, Some(wait @ 1..)) => {
                write!(f, "; the server may be at work for {} more", Spoken(wait))
            }
            (Rejected | Cancelled, _) => Ok(()),
            (QuotaExhausted, None) => f.write_str("; check the account's plan and billing"),
            (Deadline, None) => f.write_str("; allow it more time"),
            (_, Some(wait @ 1..)) => write!(f, "; try again in {}", Spoken(wait)),
            _ => f.write_str("; try again"),
        }?;
        if self.may_have_run() && self.reason() != OutcomeUnknown {
            f.write_str(", and mind that an attempt may have run")?;
        }
        Ok(())
    }
}

/// Leaves out the body, which may echo the request.
impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stop")
            .field("reason", &self.reason())
            .field("retry_in", &self.retry_in())
            .field("may_have_run", &self.may_have_run())
            .field("held_by", &self.held_by())
            .field("attempts", &self.attempts())
            .field("status", &self.status())
            .field("tag", &self.tag())
            .field("failure", &self.failure())
            .finish_non_exhaustive()
    }
}

/// A wait as a person reads it, such as `1m 30s` or `17 days`. Rounded up.
pub(crate) struct Spoken(pub Nanos);

impl fmt::Display for Spoken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.div_ceil(86_400 * SECOND) {
            36_526.. => f.write_str("over a century"),
            days @ 4.. => write!(f, "{days} days"),
            _ => humantime::format_duration(Duration::from_millis(self.0.div_ceil(MILLISECOND)))
                .fmt(f),
        }
    }
}
