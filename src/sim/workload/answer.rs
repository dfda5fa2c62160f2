//! What comes of a request.

use std::time::Duration;

use crate::expand::CaptureTimeout;
use crate::{Failure, Reply};

pub type HeaderList = Vec<(String, String)>;

/// A response that arrives at the instant of the timeout goes first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Response(Box<Response>),
    Refused,
    Reset,
    TimedOut,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Response {
    pub status: u16,
    /// What its `Retry-After` says.
    pub retry_after: Option<Duration>,
    pub headers: HeaderList,
    body: String,
}

impl Answer {
    pub fn response(&self) -> Result<&Response, Failure> {
        match self {
            Self::Response(response) => Ok(response),
            Self::Refused => Err(Failure::NotSent),
            Self::Reset => Err(Failure::Interrupted),
            Self::TimedOut => Err(Failure::TimedOut),
        }
    }

    pub fn reply(&self) -> Reply<'_> {
        self.response().map_or_else(Reply::from, |Response { status, headers, body, .. }| {
            Reply::response(*status, headers, body.as_bytes())
        })
    }
}

impl Response {
    pub fn new(status: u16, retry_after: Option<Duration>, body: impl Into<String>) -> Self {
        let retry_after = retry_after.map(|wait| Duration::from_secs(whole_seconds(wait)));
        let hint = retry_after.map(|wait| ("retry-after".into(), wait.as_secs().to_string()));
        Self { status, retry_after, headers: hint.into_iter().collect(), body: body.into() }
    }
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        Self::Response(Box::new(response))
    }
}

impl From<CaptureTimeout> for Answer {
    fn from(timeout: CaptureTimeout) -> Self {
        let body = timeout.body("https://example.com");
        Response::new(timeout.status(), timeout.retry_after(), body).into()
    }
}

/// Rounded up.
pub fn whole_seconds(time: Duration) -> u64 {
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}
