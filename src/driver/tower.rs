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
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use tower_layer::Layer;
use tower_service::Service;

use super::exchange::{self, BoxError, Outcome, Transport, Upload};
pub use super::exchange::{NoResponse, RequestBody, ResponseBody, find_cause};
use super::handle::Driver;
use super::outcome::Failed;
use crate::attempt::Sending;
use crate::redirect::Hop;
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
/// It is ready when the inner service is, and fails in `poll_ready` with that service's error. A
/// call that has to wait gives up that readiness, and waits for it again before it sends.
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
        let (mut head, body) = request.into_parts();
        let (options, upload) = describe(driver.retrier().policy(), &head, &body);
        if let Some(upload) = &upload {
            head.extensions.insert(upload.clone());
        }
        let copy = replay(&body);
        let sending = Sending { follow_none: true, one_shot_body: copy.is_none() };
        // The call takes the service that was made ready, with whatever it has reserved.
        let fresh = self.inner.clone();
        let service = mem::replace(&mut self.inner, fresh);
        let mut sender = Sender { service, head, body: Some(body), copy, sort, replay };
        Box::pin(async move {
            Ok(exchange::run(&driver, options, sending, upload.as_ref(), &mut sender).await?)
        })
    }
}

/// Lets the layer see a request's body move, so that an upload of any length or speed can finish.
/// Put it beneath the layer, with tower's `map_request`.
///
/// Without it the layer allows a second more for each 64 KiB of a body whose length it knows.
pub fn watch_upload<B>(mut request: Request<B>) -> Request<RequestBody<B>> {
    let upload = request.extensions_mut().remove();
    request.map(|body| RequestBody::new(body, upload))
}

fn describe(policy: &Policy, head: &Parts, body: &dyn Any) -> (CallOptions, Option<Upload>) {
    let full = body.downcast_ref::<Full<Bytes>>();
    let full = full.map(|full| full.clone().into_inner().unwrap_or_default());
    let bytes = full.as_deref().or(body.downcast_ref::<String>().map(String::as_bytes));
    let request = crate::Request::from_uri(&head.method, &head.uri).headers(&head.headers);
    let options = head.extensions.get::<CallOptions>().copied().unwrap_or_default();
    let options = options.describe(policy, &request.body(bytes.unwrap_or_default()));

    let stated = || head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    let length = bytes.map(<[u8]>::len).or_else(stated).or(head.method.is_safe().then_some(0));
    (options, Upload::of(length))
}

/// One call's request, and the service that sends it.
struct Sender<S, B, E> {
    service: S,
    head: Parts,
    /// The caller's, until it is sent.
    body: Option<B>,
    /// `None` for a stream.
    copy: Option<B>,
    sort: fn(&E) -> Failure,
    replay: fn(&B) -> Option<B>,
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

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.service.poll_ready(cx).map_err(Into::into)
    }

    fn release(&mut self) {
        self.service = self.service.clone();
    }

    async fn send(&mut self, _: Option<Hop>) -> Outcome<R> {
        let Some(body) = self.body.take().or_else(|| (self.replay)(self.copy.as_ref()?)) else {
            let error = "the request's body can't be sent again".into();
            return Err(Failed { failure: Failure::Permanent, error });
        };
        let sent = self.service.call(Request::from_parts(self.head.clone(), body)).await;
        sent.map_err(|error| Failed { failure: (self.sort)(&error), error: error.into() })
    }
}
