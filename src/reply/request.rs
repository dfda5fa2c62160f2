//! A borrowed view of what is to be sent.

use std::fmt;

use super::headers::Headers;
use super::url::Url;

/// A request, for [`CallOptions::describe`](crate::CallOptions::describe).
///
/// ```
/// use redial::Request;
///
/// let request = Request::new("POST", "https://api.example.com/v1/embeddings")
///     .headers(&[("Idempotency-Key", "7")])
///     .body(br#"{"model": "small", "input": "hello"}"#);
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Request<'a> {
    pub(crate) method: &'a str,
    pub(crate) url: Url<'a>,
    pub(crate) headers: &'a dyn Headers,
    pub(crate) body: &'a [u8],
}

impl<'a> Request<'a> {
    /// A request with no headers and no body. The URL is absolute, or else only a path.
    pub fn new(method: &'a str, url: &'a str) -> Self {
        Self { method, url: Url::split(url), headers: &(), body: &[] }
    }

    /// As [`new`](Self::new), from the `http` crate's types.
    #[cfg(feature = "http")]
    pub fn from_uri(method: &'a http::Method, uri: &'a http::Uri) -> Self {
        let url = Url {
            scheme: uri.scheme_str().unwrap_or_default(),
            authority: uri.authority().map_or("", http::uri::Authority::as_str),
            path: uri.path(),
        };
        Self { method: method.as_str(), url, headers: &(), body: &[] }
    }

    /// Sets the headers.
    pub fn headers(mut self, headers: &'a dyn Headers) -> Self {
        self.headers = headers;
        self
    }

    /// Sets the body, which matters only if
    /// [`Policy::reads_request_body`](crate::Policy::reads_request_body) says so. Without it, the
    /// request is then taken to have the policy's `side_effects`.
    pub fn body(mut self, body: &'a [u8]) -> Self {
        self.body = body;
        self
    }

    pub(crate) fn has_idempotent_method(&self) -> bool {
        matches!(self.method, "GET" | "HEAD" | "OPTIONS" | "PUT" | "DELETE")
    }

    pub(crate) fn has_idempotency_key(&self) -> bool {
        let mut keyed = false;
        for name in ["idempotency-key", "x-idempotency-key"] {
            self.headers.for_each_value(name, &mut |key| keyed |= !key.trim_ascii().is_empty());
        }
        keyed
    }
}

/// Leaves out all that may hold secrets.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}
