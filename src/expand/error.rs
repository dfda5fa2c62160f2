//! An error response of the Expand API.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::kind::ErrorKind;
use super::object::{self, Object};
use crate::{Policy, Printable, Reply, Stop};

/// The most issues of a 400 that a message lists.
const MAX_ISSUES_SHOWN: usize = 3;

/// An error response of the Expand API. Reading one can't fail.
///
/// Whatever the body is, the error has its status and text, and its tag if it has one. `Display`
/// and `Debug` escape the server's words, and leave out the raw text, which may echo the request.
///
/// ```
/// use redial::expand::{ApiError, AuthReason, ErrorKind};
///
/// let body = br#"{"_tag":"AuthFailed","reason":"InvalidApiKey","description":"No such key"}"#;
/// let error = ApiError::new(401, body);
/// assert!(matches!(
///     error.kind(),
///     ErrorKind::AuthFailed { reason: Some(AuthReason::InvalidApiKey), .. }
/// ));
/// assert_eq!(error.to_string(), "the API key is invalid (status 401, AuthFailed): No such key");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct ApiError {
    status: u16,
    tag: Option<String>,
    text: String,
    kind: Box<ErrorKind>,
}

impl ApiError {
    /// Reads a response. Only the first [`MAX_BODY`](crate::MAX_BODY) bytes count.
    ///
    /// Under status 400 the kind is [`ErrorKind::FetchOriginError`], which is the one error that
    /// comes in a success, or else [`ErrorKind::Other`] with no tag.
    pub fn new(status: u16, body: &[u8]) -> Self {
        // The policy's own reading of an error, so that an error and its stop can't disagree.
        let as_error = Reply::response(status.max(400), &(), body);
        let tag = Policy::expand().settings().interpret(as_error, Default::default()).tag;
        let tag = tag.filter(|tag| status >= 400 || &**tag == "FetchOriginError");
        let text = object::text(body);
        let name = tag.as_deref().unwrap_or(if status == 429 { "TooManyRequests" } else { "" });
        let kind = Box::new(ErrorKind::read(name, Object(&text)));
        Self { status, tag: tag.map(Into::into), text, kind }
    }

    /// The error that a call's last attempt brought, or `None` if it brought no error response.
    ///
    /// After a 529 and then a timeout it is `None`: "never left the queue" is no longer the news.
    pub fn from_stop(stop: &Stop) -> Option<Self> {
        let status = stop.status().filter(|&status| status >= 400 && stop.failure().is_none())?;
        Some(Self::new(status, stop.body()))
    }

    /// Which error it is, with its fields.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// The response's status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The body's `_tag`, known or not, if it is a string. Show it through [`Printable`].
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The body, with U+FFFD for what is not UTF-8. Show it through [`Printable`].
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Any top-level field of the body, such as one that [`ErrorKind`] doesn't know yet. `None` if
    /// it is absent, cut off or not a `T`.
    ///
    /// ```
    /// let body = br#"{"_tag":"BrandNew","credits":3,"note":"cut sh"#;
    /// let error = redial::expand::ApiError::new(402, body);
    /// assert_eq!(error.field::<u32>("credits"), Some(3));
    /// assert_eq!(error.field::<String>("note"), None);
    /// ```
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        Object(&self.text).get(name)
    }

    /// The body's `retryable`, which any error may carry. To decide on a retry, ask the [`Stop`].
    pub fn retryable(&self) -> Option<bool> {
        self.field("retryable")
    }

    /// The body's `retryAfterSeconds`, which any error may carry. [`Stop::retry_in`] also takes
    /// the headers into account.
    pub fn retry_after(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.field("retryAfterSeconds")?).ok()
    }

    /// The server's own words for the error.
    fn message(&self) -> Option<String> {
        let body = Object(&self.text);
        body.get("message").or_else(|| body.get("detail")).or_else(|| body.message("description"))
    }
}

impl std::error::Error for ApiError {}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (status {}", self.kind, self.status)?;
        self.tag().map_or(Ok(()), |tag| write!(f, ", {}", Printable(tag)))?;
        f.write_str(")")?;
        match self.kind() {
            // The message only says again, at length, what the issues say.
            ErrorKind::HttpApiDecodeError { issues, .. } if !issues.is_empty() => {
                for (index, issue) in issues.iter().take(MAX_ISSUES_SHOWN).enumerate() {
                    write!(f, "{} {issue}", if index == 0 { ':' } else { ';' })?;
                }
                match issues.len().saturating_sub(MAX_ISSUES_SHOWN) {
                    0 => Ok(()),
                    more => write!(f, "; and {more} more"),
                }
            }
            _ => self.message().map_or(Ok(()), |message| write!(f, ": {}", Printable(&message))),
        }
    }
}

impl fmt::Debug for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiError")
            .field("status", &self.status)
            .field("tag", &self.tag)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}
