//! The driver for tower: a layer around any service from `http::Request` to `http::Response`.
//!
//! The layer reads [`CallOptions`] from the request's extensions. A call that stops on a response
//! returns that response, with the [`Stop`](crate::Stop) in its extensions. One that stops without
//! a response fails with a boxed [`NoResponse`].
//!
//! ```
//! use http::{Request, Response};
//! use redial::driver::{Driver, tower::RedialLayer};
//! use redial::{Failure, Stop};
//! use std::io;
//! use tower_layer::Layer;
//! use tower_service::Service;
//!
//! fn sort(error: &io::Error) -> Failure {
//!     match error.kind() {
//!         io::ErrorKind::ConnectionRefused => Failure::NotSent,
//!         _ => Failure::Interrupted,
//!     }
//! }
//!
//! # async fn example<S>(transport: S) -> Result<(), Box<dyn std::error::Error + Send + Sync>>
//! # where S: Service<Request<String>, Response = Response<String>, Error = io::Error, Future: Send> + Clone + Send + 'static {
//! let mut client = RedialLayer::new(Driver::default(), sort).layer(transport);
//! std::future::poll_fn(|cx| client.poll_ready(cx)).await?;
//! let response = client.call(Request::post("/v1/fetch").body(String::from("{}"))?).await?;
//! if let Some(stop) = response.extensions().get::<Stop>() {
//!     eprintln!("{stop}");
//! }
//! # Ok(()) }
//! ```

use std::any::Any;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem};

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower_layer::Layer;
use tower_service::Service;

use super::exchange::{BoxError, Outcome, Resends, Transport, exchange, spent};
pub use super::exchange::{NoResponse, ResponseBody, find_cause};
use super::{Driver, Failed};
use crate::{CallOptions, Failure, Policy};

/// Wraps a service in [`Redial`]. `B` is the request's body, and `E` the service's error.
///
/// The service must make one request on the wire for each call, and follow no redirect. A policy
/// that takes a call's cost or scope from its body can read a `Full<Bytes>` or a `String`.
pub struct RedialLayer<B, E> {
    driver: Driver,
    sort: fn(&E) -> Failure,
    replay: fn(&B) -> Option<B>,
}

impl<B, E> RedialLayer<B, E> {
    /// A layer for bodies whose clone sends the same bytes again, such as `Full` and `String`.
    ///
    /// `sort` says what an error of the service proves. In any doubt, it must answer
    /// [`Failure::Interrupted`].
    pub fn new(driver: Driver, sort: fn(&E) -> Failure) -> Self
    where
        B: Clone,
    {
        Self::with_replay(driver, sort, |body| Some(body.clone()))
    }

    /// A layer for any body. `replay` copies one that is unread, or answers `None` for a stream,
    /// whose request then gets one attempt.
    pub fn with_replay(
        driver: Driver,
        sort: fn(&E) -> Failure,
        replay: fn(&B) -> Option<B>,
    ) -> Self {
        Self { driver, sort, replay }
    }
}

impl<B, E> Clone for RedialLayer<B, E> {
    fn clone(&self) -> Self {
        Self { driver: self.driver.clone(), ..*self }
    }
}

impl<B, E> fmt::Debug for RedialLayer<B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedialLayer").finish_non_exhaustive()
    }
}

impl<S, B, E> Layer<S> for RedialLayer<B, E> {
    type Service = Redial<S, B, E>;

    fn layer(&self, inner: S) -> Redial<S, B, E> {
        Redial { inner, layer: self.clone() }
    }
}

/// A service whose requests a [`Driver`] runs, made by [`RedialLayer`].
///
/// It is ready when the inner service is, and fails in `poll_ready` with that service's error. Each
/// retry goes to a clone of it, once that is ready too.
pub struct Redial<S, B, E> {
    inner: S,
    layer: RedialLayer<B, E>,
}

impl<S: Clone, B, E> Clone for Redial<S, B, E> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S, B, E> fmt::Debug for Redial<S, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redial").finish_non_exhaustive()
    }
}

impl<S, B, R> Service<Request<B>> for Redial<S, B, S::Error>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Send + 'static,
    R: Body<Data = Bytes, Error: Send> + Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let RedialLayer { driver, sort, replay } = self.layer.clone();
        let (head, body) = request.into_parts();
        let first_body = replay(&body);
        let mut options = describe(driver.retrier().policy(), &head, &body);
        if first_body.is_none() {
            options = options.max_attempts(1);
        }
        let (body, original) = match first_body {
            Some(copy) => (copy, Some(body)),
            None => (body, None),
        };
        // The first send takes the service that was made ready, with whatever it has reserved.
        let spare = self.inner.clone();
        let first = Some((mem::replace(&mut self.inner, spare.clone()), body));
        let mut sender = Sender { first, spare, head, original, sort, replay, is_ready: false };
        Box::pin(async move { Ok(exchange(&driver, options, &mut sender).await?) })
    }
}

fn describe(policy: &Policy, head: &Parts, body: &dyn Any) -> CallOptions {
    let full = body.downcast_ref::<Full<Bytes>>().and_then(|full| full.clone().into_inner());
    let text = body.downcast_ref::<String>().map(String::as_bytes);
    let request = crate::Request::from_uri(&head.method, &head.uri).headers(&head.headers);
    let request = request.body(full.as_deref().or(text).unwrap_or_default());
    head.extensions.get::<CallOptions>().copied().unwrap_or_default().describe(policy, &request)
}

/// One call's request, and the service for each send of it.
struct Sender<S, B, E> {
    first: Option<(S, B)>,
    spare: S,
    head: Parts,
    /// `None` for a stream.
    original: Option<B>,
    sort: fn(&E) -> Failure,
    replay: fn(&B) -> Option<B>,
    /// Whether the latest send has found its service ready.
    is_ready: bool,
}

impl<S, B, R> Transport for Sender<S, B, S::Error>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Send,
    R: Body<Data = Bytes, Error: Send> + Send,
{
    type Body = R;

    async fn attempt(&mut self, _redirected: impl FnMut(u16) + Send) -> Outcome<R> {
        let mut resends = Resends::default();
        loop {
            let again = || Some((self.spare.clone(), (self.replay)(self.original.as_ref()?)?));
            let (mut service, body) = self.first.take().or_else(again).ok_or_else(spent)?;
            self.is_ready = false;
            poll_fn(|cx| service.poll_ready(cx).map_err(not_sent)).await?;
            self.is_ready = true;
            let mut failed = match service.call(Request::from_parts(self.head.clone(), body)).await
            {
                Ok(response) => return Ok(response),
                Err(error) => Failed { failure: (self.sort)(&error), error: error.into() },
            };
            if !resends.allow(&mut failed, self.original.is_some()) {
                return Err(failed);
            }
        }
    }

    fn dropped(&self, _: Duration) -> Option<Failed<BoxError>> {
        (!self.is_ready).then(|| not_sent("the service was not ready within the attempt's timeout"))
    }
}

fn not_sent(error: impl Into<BoxError>) -> Failed<BoxError> {
    Failed { failure: Failure::NotSent, error: error.into() }
}
