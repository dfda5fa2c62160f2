//! What passes between a driver and the code that sends.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::{Failure, Headers, Reply, Stop};

/// One granted send. It must be exactly one request on the wire, so turn off the HTTP client's own
/// resends, redirects and default timeouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// Its number, from 1.
    pub number: u32,
    /// The time allowed for it.
    pub timeout: Duration,
    /// For a success that is streamed to the caller: how long each read of its body may wait.
    pub body_idle: Duration,
}

/// A response that a driver can look at.
///
/// It is implemented for a tuple of status, headers and body and, with the `http` feature, for an
/// `http::Response` whose body is in memory. To stream a success, implement it for a type of your
/// own that reads the body only while [`Policy::needs_body`](crate::Policy::needs_body) says so.
pub trait AsReply {
    /// The status, the headers and the start of the body.
    fn as_reply(&self) -> Reply<'_>;

    /// What a success says that it cost, which then replaces the call's
    /// [estimate](crate::CallOptions::cost).
    fn actual_cost(&self) -> Option<u64> {
        None
    }
}

impl<H: Headers, B: AsRef<[u8]>> AsReply for (u16, H, B) {
    fn as_reply(&self) -> Reply<'_> {
        Reply::response(self.0, &self.1, self.2.as_ref())
    }
}

#[cfg(feature = "http")]
impl<B: AsRef<[u8]>> AsReply for http::Response<B> {
    fn as_reply(&self) -> Reply<'_> {
        Reply::response(self.status().as_u16(), self.headers(), self.body().as_ref())
    }
}

/// An HTTP client's error, and which kind of failure it is.
#[derive(Debug)]
pub struct Failed<E> {
    /// The kind.
    pub failure: Failure,
    /// The client's own error.
    pub error: E,
}

/// An error that nobody has sorted is [`Failure::Interrupted`], so `?` is always safe.
impl<E> From<E> for Failed<E> {
    fn from(error: E) -> Self {
        Self { failure: Failure::Interrupted, error }
    }
}

/// A call that was not done: why, and what its last attempt brought.
pub struct Stopped<R, E> {
    /// Why the call stopped.
    pub stop: Stop,
    /// The last attempt's response, or the client's error. `None` if nothing was sent, or if the
    /// driver itself timed the attempt out.
    pub last: Option<Result<R, E>>,
}

impl<R, E> fmt::Display for Stopped<R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stop.fmt(f)
    }
}

/// Leaves out the response, which may hold secrets.
impl<R, E: fmt::Debug> fmt::Debug for Stopped<R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = self.last.as_ref().and_then(|last| last.as_ref().err());
        f.debug_struct("Stopped")
            .field("stop", &self.stop)
            .field("error", &error)
            .finish_non_exhaustive()
    }
}

impl<R, E: Error + 'static> Error for Stopped<R, E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.last.as_ref()?.as_ref().err()?)
    }
}
