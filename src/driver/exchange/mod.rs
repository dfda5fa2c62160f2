//! What the reqwest and tower drivers share: an attempt and a call's end, over `http` types.

mod body;
mod error;

use std::pin::Pin;

use bytes::Bytes;
use http::Response;
use http_body::Body;
use tokio::time::{Sleep, timeout_at};

pub use body::ResponseBody;
pub use error::{NoResponse, find_cause};

use super::asynchronous::Peek;
use super::{AsReply, Failed, Stopped};
use crate::{CallOptions, Failure, Reply};

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The request for each attempt of one call.
pub(super) struct Requests<R, C> {
    first: Option<R>,
    original: Option<R>,
    copy: C,
}

impl<R, C: Fn(&R) -> Option<R>> Requests<R, C> {
    /// Cuts `options` down to one attempt if the request can't be copied.
    pub(super) fn new(request: R, copy: C, options: &mut CallOptions) -> Self {
        match copy(&request) {
            first @ Some(_) => Self { first, original: Some(request), copy },
            None => {
                *options = options.max_attempts(1);
                Self { first: Some(request), original: None, copy }
            }
        }
    }

    pub(super) fn take(&mut self) -> Result<R, Failed<BoxError>> {
        self.first.take().or_else(|| (self.copy)(self.original.as_ref()?)).ok_or_else(|| Failed {
            failure: Failure::Permanent,
            error: "the request's body could be replayed at first, but no longer".into(),
        })
    }
}

/// A response, with as much of its body at hand as a decision needs.
pub(super) struct Received<B: Body>(Response<ResponseBody<B>>);

/// Marks a response that may answer a redirect, and so doesn't show that the request did not run.
#[derive(Clone)]
pub(super) struct Redirected;

impl<B: Body> AsReply for Received<B> {
    fn as_reply(&self) -> Reply<'_> {
        match self.0.status().as_u16() {
            400.. if self.0.extensions().get::<Redirected>().is_some() => {
                Failure::Interrupted.into()
            }
            status => Reply::response(status, self.0.headers(), self.0.body().peeked()),
        }
    }
}

impl<B: Body<Data = Bytes, Error: Send> + Send> Received<B> {
    /// Reads the start of an error's body.
    pub(super) fn peek(&mut self) -> Option<Peek<'_>> {
        (self.0.status().as_u16() >= 400).then(|| Box::pin(self.0.body_mut().peek()) as _)
    }
}

/// Awaits the head of one attempt's response. `None` if `timer` runs out first; otherwise it runs
/// on in the body.
pub(super) async fn receive<B: Body>(
    timer: Pin<Box<Sleep>>,
    response: impl Future<Output = Result<Response<B>, Failed<BoxError>>>,
) -> Option<Result<Received<B>, Failed<BoxError>>> {
    let outcome = timeout_at(timer.deadline(), response).await.ok()?;
    Some(outcome.map(|response| Received(response.map(|body| ResponseBody::new(body, timer)))))
}

/// What the caller gets: the last response, with any stop in its extensions, or else an error.
pub(super) fn conclude<B: Body>(
    end: Result<Received<B>, Stopped<Received<B>, BoxError>>,
) -> Result<Response<ResponseBody<B>>, NoResponse> {
    match end {
        Ok(Received(response)) => Ok(response),
        Err(Stopped { stop, last: Some(Ok(Received(mut response))) }) => {
            response.extensions_mut().insert(stop);
            Ok(response)
        }
        Err(Stopped { stop, last }) => Err(NoResponse { stop, error: last.and_then(Result::err) }),
    }
}
