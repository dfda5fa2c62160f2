//! A borrowed view of what came back, and the reading of hints and body fields from it.

pub(crate) mod advertised;
pub(crate) mod body;
mod headers;
pub(crate) mod hint;
mod list;
mod request;
pub(crate) mod sieve;
pub(crate) mod success;
pub(crate) mod url;

use std::fmt;
use std::time::Duration;

pub use body::MAX_BODY;
pub(crate) use headers::HeaderPart;
pub use headers::Headers;
pub use request::Request;

pub use crate::base::failure::Failure;
use crate::base::history::History;

/// The longest that a driver waits, in all, for the body that a decision needs: 5 s. The
/// attempt's timeout ends the wait sooner.
pub const MAX_BODY_WAIT: Duration = Duration::from_secs(5);

/// What came of one attempt.
///
/// ```
/// use redial::{Failure, Reply};
///
/// let success = Reply::status(200);
/// let busy = Reply::response(529, &[("Retry-After", "5")], br#"{"_tag":"FetchCapacityTimeout"}"#);
/// let refused = Reply::Failure(Failure::NotSent);
/// ```
#[derive(Clone, Copy)]
pub enum Reply<'a> {
    /// The server answered.
    Response {
        /// The final status: 200 or more.
        status: u16,
        /// The response's headers.
        headers: &'a dyn Headers,
        /// The decoded body, or as much of it as could be read. Under status 400 it is looked at only where a rule asks.
        body: &'a [u8],
    },
    /// No response came.
    Failure(Failure),
}

impl<'a> Reply<'a> {
    /// A response.
    #[inline]
    pub fn response(status: u16, headers: &'a dyn Headers, body: &'a [u8]) -> Self {
        Self::Response { status, headers, body }
    }

    /// A response with no headers and no body.
    #[inline]
    pub fn status(status: u16) -> Self {
        Self::response(status, &(), &[])
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<Failure> {
        match *self {
            Self::Response { .. } => None,
            Self::Failure(failure) => Some(failure),
        }
    }

    pub(crate) fn record(self, history: &mut History, tag: Option<&str>, is_done: bool) {
        match self {
            Self::Response { status, body, .. } => {
                let kept = if is_done && status < 400 { 0 } else { body.len().min(MAX_BODY) };
                history.record_response(status, &body[..kept], tag);
            }
            Self::Failure(failure) => history.failure = Some(failure),
        }
    }

    #[inline]
    pub(crate) fn check_final(&self) -> Result<(), ReplyError> {
        match *self {
            Self::Response { status: status @ ..200, .. } => Err(ReplyError::NotFinal { status }),
            _ => Ok(()),
        }
    }
}

impl From<Failure> for Reply<'_> {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

/// Leaves out headers and body, which may hold secrets.
impl fmt::Debug for Reply<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Response { status, .. } => {
                f.debug_struct("Response").field("status", status).finish_non_exhaustive()
            }
            Self::Failure(failure) => failure.fmt(f),
        }
    }
}

/// A reply that was refused. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The attempt was never sent, is already answered, or has timed out.
    #[error("attempt {attempt} is not in flight")]
    NotInFlight {
        /// The attempt that the reply named.
        attempt: u32,
    },
    /// The status is under 200.
    #[error("status {status} is not a final status; pass the response that follows it")]
    NotFinal {
        /// The reply's status.
        status: u16,
    },
}
