//! The driver for reqwest: a middleware, and a client that is safely configured for it.
//!
//! A call that stops on a response returns that response, with the [`Stop`] in its extensions. One
//! that stops without a response returns an error, in which [`no_response`] finds the stop.
//!
//! ```
//! use redial::driver::{Driver, reqwest::{client, no_response}};
//! use redial::{CallOptions, Stop};
//! use std::time::Duration;
//!
//! # async fn example(url: &str) -> Result<(), Box<dyn std::error::Error>> {
//! let client = client(Driver::default())?;
//! let options = CallOptions::new().deadline(Duration::from_secs(600));
//! match client.post(url).body("{}").with_extension(options).send().await {
//!     Ok(response) => match response.extensions().get::<Stop>() {
//!         None => println!("{}", response.text().await?),
//!         Some(stop) => eprintln!("{stop}"),
//!     },
//!     Err(error) => eprintln!("{:?}", no_response(&error).map(|end| end.stop.reason())),
//! }
//! # Ok(()) }
//! ```

use std::time::Duration;

use http::Extensions;
use reqwest::{Body, Client, ClientBuilder, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};
use tokio::sync::Mutex;

pub use super::exchange::NoResponse;
use super::exchange::{BoxError, Received, Redirected, Requests, conclude, find_cause, receive};
use super::{Driver, Failed};
use crate::{CallOptions, Failure, Stop};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client whose requests `driver` runs. It follows no redirect, sends nothing again by itself,
/// and allows 10 s to connect.
///
/// # Errors
/// If reqwest can't set up TLS or read the system's configuration.
pub fn client(driver: Driver) -> reqwest::Result<ClientWithMiddleware> {
    client_with(driver, |builder| builder)
}

/// Like [`client`], with settings of your own. Redirects and reqwest's retries stay off whatever
/// `configure` says.
///
/// # Errors
/// If reqwest refuses the settings.
///
/// ```
/// use redial::driver::{Driver, reqwest::client_with};
///
/// let client = client_with(Driver::default(), |builder| builder.user_agent("my-sdk/1.0"))?;
/// # Ok::<(), reqwest::Error>(())
/// ```
pub fn client_with(
    driver: Driver,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> reqwest::Result<ClientWithMiddleware> {
    let (client, redial) = client_parts(driver, configure)?;
    Ok(reqwest_middleware::ClientBuilder::new(client).with(redial).build())
}

/// The two parts of [`client_with`], to be stacked with other middleware. This [`Redial`] relies on
/// that client's following no redirect, so put it on no other.
///
/// # Errors
/// If reqwest refuses the settings.
pub fn client_parts(
    driver: Driver,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> reqwest::Result<(Client, Redial)> {
    // Only rustls says which errors are refused certificates, and any crate in the build can make
    // native-tls reqwest's default.
    let client = configure(Client::builder().tls_backend_rustls().connect_timeout(CONNECT_TIMEOUT))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .build()?;
    Ok((client, Redial { driver, may_redirect: false }))
}

/// The stop and the transport's error, where `error` is the end of a call. `None` if the request
/// never reached redial: reqwest could not build it, or an earlier middleware refused it.
pub fn no_response(error: &Error) -> Option<&NoResponse> {
    match error {
        Error::Middleware(error) => error.downcast_ref(),
        Error::Reqwest(_) => None,
    }
}

/// The middleware. What comes after it in the stack runs once for each attempt.
///
/// It reads [`CallOptions`] from the request's extensions, and leaves any [`Stop`] there. A
/// request's own `timeout` is the timeout of each attempt, in place of the options' or the
/// policy's. The client's `timeout` is not used.
#[derive(Clone, Debug)]
pub struct Redial {
    driver: Driver,
    may_redirect: bool,
}

impl Redial {
    /// The middleware for a client that you have built yourself. Prefer [`client_with`].
    ///
    /// Such a client may follow redirects, and then neither a failed connection nor an error from
    /// another URL proves that the request never ran. So only an idempotent request is sent again
    /// after one. A redirect to the same URL can't be seen.
    pub fn new(driver: Driver) -> Self {
        Self { driver, may_redirect: true }
    }

    fn sort(&self, error: Error, idempotent: bool) -> Failed<BoxError> {
        let error = match error {
            Error::Reqwest(error) => error,
            // Unlike `into`, this leaves a box that downcasts to the error's own type.
            Error::Middleware(error) => {
                return anyhow::Error::reallocate_into_boxed_dyn_error_without_backtrace(error)
                    .into();
            }
        };
        // Behind a redirect, these two describe a later request, and the first has run.
        let failure = match failure_of(&error) {
            Failure::NotSent if self.may_redirect => Failure::Interrupted,
            Failure::Permanent if self.may_redirect && !idempotent => Failure::Interrupted,
            failure => failure,
        };
        // reqwest prints the URL, which may hold a key.
        Failed { failure, error: error.without_url().into() }
    }
}

#[async_trait::async_trait]
impl Middleware for Redial {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        extensions.remove::<Stop>();
        let options = extensions.get::<CallOptions>().copied().unwrap_or_default();
        let mut options = options.for_request(request.method().as_str(), request.headers());
        // The driver keeps the time. With no timeout on the request, the client's would apply.
        if let Some(timeout) = request.timeout_mut().replace(Duration::MAX) {
            options = options.attempt_timeout(timeout);
        }
        let url = &(self.may_redirect && !options.is_idempotent()).then(|| request.url().clone());
        let mut requests = Requests::new(request, Request::try_clone, &mut options);

        // Lends the extensions to one attempt's future after another.
        let lent = &Mutex::new(&mut *extensions);
        let attempts = self.driver.drive(options, Received::peek, |attempt| {
            let (request, next) = (requests.take(), next.clone());
            receive(Box::pin(tokio::time::sleep(attempt.timeout)), async move {
                let response = next.run(request?, *lent.lock().await).await;
                let mut response =
                    response.map_err(|error| self.sort(error, options.is_idempotent()))?;
                if url.as_ref().is_some_and(|url| url != response.url()) {
                    response.extensions_mut().insert(Redirected);
                }
                Ok(into_http(response))
            })
        });
        let end = attempts.await;
        if let Err(stopped) = &end {
            extensions.insert(stopped.stop.clone());
        }
        Ok(conclude(end).map_err(Error::middleware)?.map(Body::wrap).into())
    }
}

fn failure_of(error: &reqwest::Error) -> Failure {
    let bad_certificate = matches!(find_cause(error), Some(rustls::Error::InvalidCertificate(_)));
    if error.is_builder() || error.is_redirect() || bad_certificate {
        Failure::Permanent
    } else if error.is_connect() || find_cause(error).is_some_and(is_refused_stream) {
        Failure::NotSent
    } else if error.is_timeout() {
        Failure::TimedOut
    } else {
        Failure::Interrupted
    }
}

/// HTTP/2's two ways for a server to promise that it did not take a request (RFC 9113, 8.7).
fn is_refused_stream(error: &h2::Error) -> bool {
    let refusal =
        if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(refusal)
}

/// reqwest's own conversion loses the URL, unless it rides in an extension that only a builder can make.
fn into_http(mut response: Response) -> http::Response<Body> {
    let mut carrier = http::Response::builder().url(response.url().clone());
    response
        .extensions_mut()
        .extend(carrier.extensions_mut().map(std::mem::take).unwrap_or_default());
    response.into()
}
