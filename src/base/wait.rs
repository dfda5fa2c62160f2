//! Why a call waits, or was held until it stopped.

use std::fmt;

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
