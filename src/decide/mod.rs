//! One reply to one decision, with no state.

mod next;
mod options;
mod route;

use std::fmt;
use std::time::Duration;

use crate::base::history::History;
use crate::base::jitter::Jitter;
use crate::base::stop::{Spoken, Stop};
use crate::base::time::{Now, nanos};
use crate::base::wait::WaitReason;
use crate::policy::Policy;
use crate::reply::{Reply, ReplyError};
pub(crate) use next::{Feedback, Judge, Next, Outcome, may_follow_work};
pub use options::CallOptions;
pub(crate) use options::{Demand, Resolved, label_hash};
pub(crate) use route::{Path, Pattern};

/// Where a call stands when a reply comes, for [`decide`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Situation {
    /// The number of the attempt that the reply answers, from 1.
    pub attempt: u32,
    /// The call's options.
    pub options: CallOptions,
    /// When the call started. Its deadline runs from here.
    pub started: Now,
    /// When this attempt was sent.
    pub sent: Now,
    /// When the reply came.
    pub now: Now,
    /// Seeds the jitter. One seed serves all attempts of a call; other calls need other seeds.
    pub seed: u64,
    /// The status of a redirect that this attempt followed, as for
    /// [`Call::redirected`](crate::Call::redirected).
    pub redirected: Option<u16>,
    /// An earlier attempt may have run.
    pub may_have_run: bool,
}

impl Situation {
    /// An attempt with the default options, of a call that started and was sent just `now`.
    pub fn new(attempt: u32, now: Now, seed: u64) -> Self {
        let (options, started, sent) = (CallOptions::new(), now, now);
        Self { attempt, options, started, sent, now, seed, redirected: None, may_have_run: false }
    }
}

/// What [`decide`] makes of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The response is the answer.
    Done,
    /// Wait, and send the request again.
    Retry(Retry),
    /// Give up. The stop knows only what its [`Situation`] says of earlier attempts.
    Stop(Stop),
}

/// A decision to send again. It prints as one sentence that says why.
#[derive(Clone, PartialEq, Eq)]
pub struct Retry {
    delay: Duration,
    reason: WaitReason,
    is_throttle: bool,
    history: History,
}

impl Retry {
    /// How long to wait first.
    pub fn delay(&self) -> Duration {
        self.delay
    }

    /// Whether the delay comes from the server's hint or from the backoff.
    pub fn reason(&self) -> WaitReason {
        self.reason
    }

    /// Whether the reply is a throttle, which other calls on the key should wait out too.
    pub fn is_throttle(&self) -> bool {
        self.is_throttle
    }

    /// Whether this attempt, or an earlier one, may have run on the server.
    pub fn may_have_run(&self) -> bool {
        self.history.may_have_run
    }

    /// The response's tag.
    pub fn tag(&self) -> Option<&str> {
        self.history.tag()
    }
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.is_throttle, self.may_have_run()) {
            (true, _) => "the key is being throttled",
            (_, true) => "the request may have run, but may be repeated",
            _ => "the request is safe to repeat",
        })?;
        self.history.write_last_reply(f)?;
        let source =
            if self.reason == WaitReason::Hint { "the server's hint" } else { "the policy" };
        write!(f, "; send it again in {}, by {source}", Spoken(nanos(self.delay)))
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Retry").field("delay", &self.delay).field("reason", &self.reason))
            .field("is_throttle", &self.is_throttle)
            .field("tag", &self.tag())
            .finish_non_exhaustive()
    }
}

/// Decides what to do about one reply, for an SDK that has its own loop.
///
/// It keeps no state, so it applies no rate limit, monthly count, pause, budget or breaker. For
/// those, use a [`Retrier`](crate::Retrier).
///
/// # Errors
/// If the status is under 200, or the attempt's number is 0.
///
/// ```
/// use redial::{Decision, Policy, Reply, Situation, decide, driver};
///
/// let reply = Reply::response(529, &[("Retry-After", "5")], b"");
/// let situation = Situation::new(1, driver::now(), driver::seed());
/// match decide(&Policy::expand(), reply, &situation)? {
///     Decision::Retry(retry) => assert!(retry.delay().as_secs() >= 5),
///     other => panic!("a 529 is retried, not {other:?}"),
/// }
/// # Ok::<(), redial::ReplyError>(())
/// ```
pub fn decide(
    policy: &Policy,
    reply: Reply<'_>,
    situation: &Situation,
) -> Result<Decision, ReplyError> {
    let &Situation { attempt, options, started, sent, now, seed, redirected, .. } = situation;
    reply.check_final()?;
    if attempt == 0 {
        return Err(ReplyError::NotInFlight { attempt });
    }
    let (policy, mut clock) = (policy.settings(), started.tick);
    let (sent, now) = (sent.advance(&mut clock), now.advance(&mut clock));
    let options = &options.resolve(policy, started.tick);
    let mut history = History::default();
    history.may_have_run = situation.may_have_run;
    let (next, feedback, _) = Judge { policy, options, number: attempt, sent, now, redirected }
        .judge(reply, &mut history);
    Ok(match next {
        Next::Done => Decision::Done,
        Next::Stop(cause) => Decision::Stop(Stop::new(cause, 0, attempt, history)),
        Next::Retry { least, most, reason } => {
            let mut jitter = Jitter::new(seed ^ u64::from(attempt) << 40);
            let delay = Duration::from_nanos(jitter.between(least, most));
            let is_throttle = feedback.outcome == Outcome::Refused;
            Decision::Retry(Retry { delay, reason, is_throttle, history })
        }
    })
}
