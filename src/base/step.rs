//! What a call tells its driver to do next.

use std::time::Duration;

use crate::base::stop::Stop;
use crate::base::wait::WaitReason;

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
