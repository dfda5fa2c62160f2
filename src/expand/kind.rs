//! Each error that the Expand API is known to give.

use std::fmt;

use serde_json::Value;

use super::error::description;
use super::object::Object;
use crate::Printable;

/// Which error an [`ApiError`](super::ApiError) is. Each variant is named after its `_tag`.
///
/// A field is `None` or empty if it is absent, cut off or of another type. Its text is the
/// server's: show it through [`Printable`]. Match with `{ .. }`, since the API adds fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// 400: the request does not fit the schema.
    #[error("the request is invalid")]
    #[non_exhaustive]
    HttpApiDecodeError {
        /// The server's explanation.
        message: Option<String>,
        /// Each fault.
        issues: Vec<Issue>,
    },
    /// 400: the request is refused for another reason.
    #[error("the request is invalid")]
    #[non_exhaustive]
    BadRequest {
        /// The server's explanation.
        message: Option<String>,
    },
    /// 400: a batch asks to include what only a single fetch can.
    #[error("a batch can't include these fields")]
    #[non_exhaustive]
    BatchedIncludeUnsupported {
        /// The fields to leave out.
        unsupported_fields: Vec<String>,
    },
    /// 401: fix the credentials.
    #[error("{}", AuthReason::explain(.reason.as_ref()))]
    #[non_exhaustive]
    AuthFailed {
        /// What is wrong with them.
        reason: Option<AuthReason>,
        /// The server's explanation, whether it came as a string or as `{message}`.
        description: Option<String>,
    },
    /// 403: the organization is blocked.
    #[error("the organization's access is blocked")]
    #[non_exhaustive]
    AccessBlocked {
        /// The organization.
        organization_id: Option<String>,
        /// When the block ends, as the server wrote it.
        blocked_until: Option<String>,
    },
    /// 403: the site refused automated access.
    #[error("the site refused automated access")]
    #[non_exhaustive]
    FetchBlocked {
        /// The page that was asked for.
        url: Option<String>,
        /// The kind of block.
        blocked_type: Option<String>,
    },
    /// 404. Other tags of its kind are [`Other`](Self::Other), with status 404.
    #[error("there is no such snapshot")]
    #[non_exhaustive]
    SnapshotNotFound {
        /// The snapshot that was asked for.
        snapshot_id: Option<String>,
    },
    /// 404, 410 or 502: the site itself answered with an error.
    #[error("the site answered with an error")]
    #[non_exhaustive]
    FetchOriginHttpError {
        /// The page that was asked for.
        url: Option<String>,
        /// The site's status.
        status_code: Option<u16>,
    },
    /// 409: the idempotency key belongs to another batch.
    #[error("the idempotency key belongs to another batch")]
    #[non_exhaustive]
    BatchedIdempotencyConflict {
        /// That batch.
        existing_run_id: Option<String>,
        /// How the two conflict.
        reason: Option<String>,
    },
    /// 409: the batch can't be cancelled in its present state.
    #[error("the batch can't be cancelled now")]
    #[non_exhaustive]
    BatchedCancellationConflict {
        /// The batch.
        id: Option<String>,
        /// Its state.
        status: Option<String>,
    },
    /// 413: the request is too large.
    #[error("the request is too large")]
    #[non_exhaustive]
    PayloadTooLarge,
    /// 413: the page is over the capture size limit.
    #[error("the page is over the capture size limit")]
    #[non_exhaustive]
    FetchPageTooLarge {
        /// The page that was asked for.
        url: Option<String>,
        /// Which limit.
        limit_kind: Option<String>,
        /// The limit.
        limit_bytes: Option<u64>,
        /// The page's size.
        measured_bytes: Option<u64>,
    },
    /// 415: the page's content type can't be captured.
    #[error("the page's content type is not supported")]
    #[non_exhaustive]
    FetchUnsupportedContentType,
    /// 422: the video is unavailable.
    #[error("the video is unavailable")]
    #[non_exhaustive]
    FetchVideoUnavailable,
    /// 429, with this tag or with none.
    #[error("the key has made too many requests")]
    #[non_exhaustive]
    TooManyRequests {
        /// Which limit was passed.
        detail: Option<String>,
    },
    /// 429. Its `retryAfterSeconds` is [`ApiError::retry_after`](super::ApiError::retry_after).
    #[error("too many fetches are running at once")]
    #[non_exhaustive]
    FetchConcurrencyLimitExceeded {
        /// How many may run at once.
        max_concurrency: Option<u64>,
    },
    /// 500.
    #[error("the API had an internal error")]
    #[non_exhaustive]
    InternalError,
    /// 502: the page could not be loaded.
    #[error("the page could not be loaded")]
    #[non_exhaustive]
    FetchNavigationFailed {
        /// The page that was asked for.
        url: Option<String>,
        /// How it failed.
        failure_type: Option<String>,
    },
    /// 502: the page could not be captured.
    #[error("the page could not be captured")]
    #[non_exhaustive]
    FetchCaptureFailed {
        /// The page that was asked for.
        url: Option<String>,
        /// How it failed.
        failure_type: Option<String>,
    },
    /// 503.
    #[error("the API is unavailable")]
    #[non_exhaustive]
    ServiceUnavailable {
        /// The server's explanation.
        message: Option<String>,
        /// The server's name for the request.
        request_id: Option<String>,
        /// Whether the work was dispatched. With `unknown`, it may have run.
        dispatch_outcome: Option<String>,
    },
    /// 503: documents can't be processed at present.
    #[error("document processing is unavailable")]
    #[non_exhaustive]
    FetchDocumentProcessingUnavailable,
    /// 504: no proof that the page is at fault. A deliberate retry starts a new capture.
    #[error("the capture timed out")]
    #[non_exhaustive]
    FetchCaptureTimeout {
        /// The page that was asked for.
        url: Option<String>,
        /// The configured ceiling, not the time that was left.
        timeout_ms: Option<u64>,
    },
    /// 529: the fetch never left the queue, so a retry is safe.
    #[error("the fetch timed out in the queue")]
    #[non_exhaustive]
    FetchCapacityTimeout {
        /// The page that was asked for.
        url: Option<String>,
        /// The configured ceiling, not the time that was left.
        timeout_ms: Option<u64>,
    },
    /// An unknown tag, or a body with none, such as a proxy's.
    #[error("the request failed")]
    Other,
}

impl ErrorKind {
    pub(super) fn read(status: u16, tag: Option<&str>, body: Object<'_>) -> Self {
        match tag.unwrap_or(if status == 429 { "TooManyRequests" } else { "" }) {
            "HttpApiDecodeError" => Self::HttpApiDecodeError {
                message: body.get("message"),
                issues: body.get::<Vec<_>>("issues").iter().flatten().map(Issue::read).collect(),
            },
            "BadRequest" => Self::BadRequest { message: body.get("message") },
            "BatchedIncludeUnsupported" => Self::BatchedIncludeUnsupported {
                unsupported_fields: body.get("unsupportedFields").unwrap_or_default(),
            },
            "AuthFailed" => {
                Self::AuthFailed { reason: body.get("reason"), description: description(body) }
            }
            "AccessBlocked" => Self::AccessBlocked {
                organization_id: body.get("organizationId"),
                blocked_until: body.get("blockedUntil"),
            },
            "FetchBlocked" => {
                Self::FetchBlocked { url: body.get("url"), blocked_type: body.get("blockedType") }
            }
            "SnapshotNotFound" => Self::SnapshotNotFound { snapshot_id: body.get("snapshotId") },
            "FetchOriginHttpError" => Self::FetchOriginHttpError {
                url: body.get("url"),
                status_code: body.count("statusCode"),
            },
            "BatchedIdempotencyConflict" => Self::BatchedIdempotencyConflict {
                existing_run_id: body.get("existingRunId"),
                reason: body.get("reason"),
            },
            "BatchedCancellationConflict" => {
                Self::BatchedCancellationConflict { id: body.get("id"), status: body.get("status") }
            }
            "PayloadTooLarge" => Self::PayloadTooLarge,
            "FetchPageTooLarge" => Self::FetchPageTooLarge {
                url: body.get("url"),
                limit_kind: body.get("limitKind"),
                limit_bytes: body.count("limitBytes"),
                measured_bytes: body.count("measuredBytes"),
            },
            "FetchUnsupportedContentType" => Self::FetchUnsupportedContentType,
            "FetchVideoUnavailable" => Self::FetchVideoUnavailable,
            "TooManyRequests" => Self::TooManyRequests { detail: body.get("detail") },
            "FetchConcurrencyLimitExceeded" => Self::FetchConcurrencyLimitExceeded {
                max_concurrency: body.count("maxConcurrency"),
            },
            "InternalError" => Self::InternalError,
            "FetchNavigationFailed" => Self::FetchNavigationFailed {
                url: body.get("url"),
                failure_type: body.get("failureType"),
            },
            "FetchCaptureFailed" => Self::FetchCaptureFailed {
                url: body.get("url"),
                failure_type: body.get("failureType"),
            },
            "ServiceUnavailable" => Self::ServiceUnavailable {
                message: body.get("message"),
                request_id: body.get("requestId"),
                dispatch_outcome: body.get("dispatchOutcome"),
            },
            "FetchDocumentProcessingUnavailable" => Self::FetchDocumentProcessingUnavailable,
            "FetchCaptureTimeout" => Self::FetchCaptureTimeout {
                url: body.get("url"),
                timeout_ms: body.count("timeoutMs"),
            },
            "FetchCapacityTimeout" => Self::FetchCapacityTimeout {
                url: body.get("url"),
                timeout_ms: body.count("timeoutMs"),
            },
            _ => Self::Other,
        }
    }
}

/// Why the credentials were refused.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[non_exhaustive]
pub enum AuthReason {
    /// The API key is invalid.
    InvalidApiKey,
    /// The token is invalid.
    InvalidToken,
    /// The session has expired.
    InvalidSession,
    /// There is no such organization.
    InvalidTenant,
    /// A reason that redial doesn't know.
    #[serde(untagged)]
    Other(String),
}

impl AuthReason {
    fn explain(reason: Option<&Self>) -> &'static str {
        match reason {
            Some(Self::InvalidApiKey) => "the API key is invalid",
            Some(Self::InvalidToken) => "the token is invalid",
            Some(Self::InvalidSession) => "the session has expired",
            Some(Self::InvalidTenant) => "there is no such organization",
            Some(Self::Other(_)) | None => "the credentials were refused",
        }
    }
}

/// One fault in a request. It prints as `search.query: is empty`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Issue {
    /// The kind of fault, such as `Missing`.
    pub tag: Option<String>,
    /// Where in the request it is: strings, numbers or objects.
    pub path: Vec<Value>,
    /// What is wrong there.
    pub message: Option<String>,
}

impl Issue {
    fn read(issue: &Value) -> Self {
        let text = |name| issue[name].as_str().map(Into::into);
        let path = issue["path"].as_array().cloned().unwrap_or_default();
        Self { tag: text("_tag"), path, message: text("message") }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            let name = |part: &Value| part.as_str().map_or_else(|| part.to_string(), Into::into);
            let path: Vec<_> = self.path.iter().map(name).collect();
            write!(f, "{}: ", Printable(&path.join(".")))?;
        }
        Printable(self.message.as_deref().or(self.tag.as_deref()).unwrap_or("is invalid")).fmt(f)
    }
}
