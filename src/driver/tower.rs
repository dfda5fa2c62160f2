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

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tokio::time::{Instant, timeout_at};
use tower_layer::Layer;
use tower_service::Service;

use super::exchange::{BoxError, Received, Requests, conclude, receive};
pub use super::exchange::{NoResponse, ResponseBody, find_cause};
use super::{Driver, Failed};
use crate::{CallOptions, Failure};

/// Wraps a service in [`Redial`]. `B` is the request's body, and `E` the service's error.
///
/// The service must make one request on the wire for each call, and follow no redirect.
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
        let options = request.extensions().get::<CallOptions>().copied().unwrap_or_default();
        let mut options = options.for_request(request.method().as_str(), request.headers());
        let copy =
            move |(head, body): &(http::request::Parts, B)| Some((head.clone(), replay(body)?));
        let mut requests = Requests::new(request.into_parts(), copy, &mut options);

        // The first attempt takes the service that was made ready, with whatever it has reserved.
        let spare = self.inner.clone();
        let mut reserved = Some(mem::replace(&mut self.inner, spare.clone()));
        Box::pin(async move {
            let attempts = driver.drive(options, Received::peek, move |attempt| {
                let mut service = reserved.take().unwrap_or_else(|| spare.clone());
                let request = requests.take();
                let timer = Box::pin(tokio::time::sleep(attempt.timeout));
                async move {
                    if let Err(error) = ready(&mut service, timer.deadline()).await {
                        return Some(Err(Failed { failure: Failure::NotSent, error }));
                    }
                    let response = async move {
                        let (head, body) = request?;
                        let response = service.call(Request::from_parts(head, body)).await;
                        response
                            .map_err(|error| Failed { failure: sort(&error), error: error.into() })
                    };
                    receive(timer, response).await
                }
            });
            Ok(conclude(attempts.await)?)
        })
    }
}

async fn ready<S, R>(service: &mut S, deadline: Instant) -> Result<(), BoxError>
where
    S: Service<R, Error: Into<BoxError>>,
{
    let ready = timeout_at(deadline, poll_fn(|cx| service.poll_ready(cx).map_err(Into::into)));
    ready.await.map_err(|_| "the service was not ready within the attempt's timeout")?
}
