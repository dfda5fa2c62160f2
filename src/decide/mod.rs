//! One reply to one decision, with no state.

mod next;
mod options;
pub mod redirect;

use std::fmt;
use std::time::Duration;

use crate::base::history::History;
use crate::base::jitter::Jitter;
use crate::base::step::WaitReason;
use crate::base::stop::{Spoken, Stop};
use crate::base::time::{Now, nanos};
use crate::policy::{Action, Context, Policy};
use crate::reply::{Reply, ReplyError};
pub(crate) use next::{Case, Ruling, Verdict};
pub use options::CallOptions;
pub(crate) use options::{Terms, label_hash};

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
}

impl Situation {
    /// An attempt with the default options, of a call that started and was sent just `now`.
    pub fn new(attempt: u32, now: Now, seed: u64) -> Self {
        Self { attempt, options: CallOptions::new(), started: now, sent: now, now, seed }
    }
}

/// What [`decide`] makes of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The response is the answer.
    Done,
    /// Wait, and send the request again.
    Retry(Retry),
    /// Give up. The stop knows only of this attempt.
    Stop(Stop),
}

/// A decision to send again. It prints as one sentence that says why.
#[derive(Clone, PartialEq, Eq)]
pub struct Retry {
    delay: Duration,
    reason: WaitReason,
    action: Action,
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
        self.action == Action::Throttle
    }

    /// Whether this attempt may have run on the server.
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
        f.write_str(match self.action {
            Action::Throttle => "the key is being throttled",
            Action::Unsure => "the request may have run, but is idempotent",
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
            .field("action", &self.action)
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
    let (policy, &Situation { attempt, options, started, sent, now, seed }) =
        (policy.settings(), situation);
    reply.check_final()?;
    if attempt == 0 {
        return Err(ReplyError::NotInFlight { attempt });
    }
    let mut clock = started.tick;
    let (sent, now) = (sent.advance(&mut clock), now.advance(&mut clock));
    let terms = options.terms(policy, started.tick);
    let meaning = policy.interpret(reply, Context { wall: now.unix, ..Context::default() });
    let ruling = Case { policy, terms: &terms, attempt, sent, now }.rule(&meaning, reply.failure());
    let history = || {
        let mut history = History::default();
        reply.record(&mut history, meaning.tag.as_deref());
        history.may_have_run = ruling.may_have_run();
        history
    };
    Ok(match ruling.verdict {
        Verdict::Done => Decision::Done,
        Verdict::Stop(halt) => Decision::Stop(Stop::new(halt, attempt, history())),
        Verdict::Retry { least, most, reason } => {
            let mut jitter = Jitter::new(seed ^ u64::from(attempt) << 40);
            let delay = Duration::from_nanos(jitter.between(least, most));
            Decision::Retry(Retry { delay, reason, action: ruling.action, history: history() })
        }
    })
}
