//! What a call tells its driver to do next.

use std::fmt;
use std::time::Duration;

use crate::base::stop::Stop;

/// The answer to [`Call::poll`](crate::Call::poll).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send the request now, once, and pass what comes of it to
    /// [`handle_reply`](crate::Call::handle_reply).
    #[non_exhaustive]
    Send {
        /// The attempt's number, from 1.
        attempt: u32,
        /// The time allowed for it.
        timeout: Duration,
        /// The timeout would run out before the policy's `server_deadline`, and abandon live work.
        short_timeout: bool,
        /// Once a success's head has come, the longest silence allowed in a read of its body.
        body_idle: Duration,
    },
    /// Poll again after `delay`, or when [woken](crate::Call::wake_with).
    #[non_exhaustive]
    Wait {
        /// How long. Round it up if your timer is coarser.
        delay: Duration,
        /// Why.
        reason: WaitReason,
        /// An estimate of the whole wait, which may take several polls.
        expected: Duration,
        /// The call has not waited for this reason since its last send, so this is worth a log line.
        is_new: bool,
    },
    /// An attempt is out. Only an event loop that polls meanwhile sees this.
    #[non_exhaustive]
    InFlight {
        /// The attempt's number.
        attempt: u32,
        /// Where the server is, if the policy has a `server_deadline`.
        phase: Option<Phase>,
        /// The time since the send.
        elapsed: Duration,
        /// The time until the next phase or the timeout.
        delay: Duration,
    },
    /// The last response is the answer.
    Done,
    /// The call has ended without an answer.
    Stop(Stop),
}

/// Why a call waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitReason {
    /// Before a retry, for the policy's own time.
    Backoff,
    /// Before a retry, for the time that the server asked.
    Hint,
    /// A throttle has paused the call's path, route or scope, or the whole key.
    Pause,
    /// For the call's turn under the policy's `rate_limit`.
    RateLimit,
    /// For a slot under the policy's `max_in_flight`.
    Concurrency,
    /// For its turn under a pace or a cap that refusals have taught.
    Learned,
    /// For its turn under a limit that the server advertises.
    Advertised,
    /// For the server to come back.
    Outage,
    /// For its turn among the processes that share the key.
    Fleet,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl WaitReason {
    /// The name in JSON and logs, such as `rate_limit`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Backoff => "backoff",
            Self::Hint => "hint",
            Self::Pause => "pause",
            Self::RateLimit => "rate_limit",
            Self::Concurrency => "concurrency",
            Self::Learned => "learned_limit",
            Self::Advertised => "advertised_limit",
            Self::Outage => "outage",
            Self::Fleet => "fleet",
        }
    }

    /// What the call waits for, in a sentence.
    pub(crate) fn spoken(self) -> &'static str {
        match self {
            Self::Backoff => "the backoff",
            Self::Hint => "the server's hint",
            Self::Pause => "a pause",
            Self::RateLimit => "the policy's rate limit",
            Self::Concurrency => "the policy's max_in_flight",
            Self::Learned => "the limit learned from refusals",
            Self::Advertised => "the server's advertised limit",
            Self::Outage => "an outage",
            Self::Fleet => "the fleet's limit",
        }
    }
}

/// Where the server is with an attempt, by the policy's `server_deadline`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// At work: under `expand`, before 150 s.
    Capture,
    /// Working out why it timed out, though a result can still win: from 150 s.
    Classification,
    /// Only the answer's transit is left: from 155 s.
    Delivery,
}

impl Phase {
    /// The name in JSON and logs, such as `capture`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Capture => "capture",
            Self::Classification => "classification",
            Self::Delivery => "delivery",
        }
    }
}
