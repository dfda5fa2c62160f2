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

mod elsewhere;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use http::Extensions;
use reqwest::{Body, Client, ClientBuilder, Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};

pub use super::exchange::NoResponse;
use super::exchange::{self, Upload};
use super::handle::Driver;
use crate::attempt::Sending;
use crate::{CallOptions, Stop};
use elsewhere::Elsewhere;
use sender::{Route, Sender};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Lets a request's own timeout run out before redial's, so that the error is reqwest's.
const HEAD_START: Duration = Duration::from_millis(50);

/// A client whose requests `driver` runs. It follows the [redirects that are safe](crate::redirect),
/// and allows 10 s to connect.
///
/// # Errors
/// If reqwest can't set up TLS or read the system's configuration.
pub fn client(driver: Driver) -> reqwest::Result<ClientWithMiddleware> {
    client_with(driver, |builder| builder)
}

/// Like [`client`], with settings of your own. reqwest's own redirects and retries stay off whatever
/// `configure` says.
///
/// A redirect to another origin connects as you configure, with your proxy, resolver and roots. It
/// keeps your timeout and the [harmless](crate::redirect::is_harmless) default headers, such as the
/// user agent, and has no cookies.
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
    let redial = Redial { is_last: true, ..redial };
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
    let builder = || Client::builder().tls_backend_rustls().connect_timeout(CONNECT_TIMEOUT);
    let (client, elsewhere) = elsewhere::build_both(configure(builder()), builder())?;
    let elsewhere = Some(Arc::new(elsewhere));
    Ok((client, Redial { elsewhere, follows: true, ..Redial::new(driver) }))
}

/// The stop and the transport's error, where `error` is the end of a call. `None` if the request
/// never reached redial: reqwest could not build it, or an earlier middleware refused it.
pub fn no_response(error: &Error) -> Option<&NoResponse> {
    match error {
        Error::Middleware(error) => error.downcast_ref(),
        Error::Reqwest(_) => None,
    }
}

/// The middleware. What comes after it in the stack runs for each send to the request's origin.
///
/// It reads [`CallOptions`] from the request's extensions, and leaves any [`Stop`] there. A
/// request's own `timeout` is the timeout of each attempt, in place of the options' or the
/// policy's. As ever in reqwest, it and the client's `timeout` also cover the body.
#[derive(Clone, Debug)]
pub struct Redial {
    driver: Driver,
    /// `None` if the client is the user's own.
    elsewhere: Option<Arc<Elsewhere>>,
    follows: bool,
    /// No middleware follows, so none needs to find a body in memory, to sign it for instance.
    is_last: bool,
}

impl Redial {
    /// The middleware for a client that you have built yourself. Prefer [`client_with`].
    ///
    /// Such a client may follow redirects, and then neither a failed connection nor an error from
    /// another URL proves that the request never ran. So only an idempotent request is sent again
    /// after one. A redirect to the same URL can't be seen.
    pub fn new(driver: Driver) -> Self {
        Self { driver, elsewhere: None, follows: false, is_last: false }
    }

    /// Makes the middleware of [`client_parts`] follow no redirect. One then comes back as the
    /// response, with a [`Stop`].
    #[must_use]
    pub fn without_redirects(mut self) -> Self {
        self.follows = false;
        self
    }

    fn describe(&self, request: &Request, options: CallOptions) -> CallOptions {
        let body = request.body().and_then(Body::as_bytes).unwrap_or_default();
        let described = crate::Request::new(request.method().as_str(), request.url().as_str());
        let described = described.headers(request.headers()).body(body);
        let options = options.describe(self.driver.retrier().policy(), &described);
        let timeout = request.timeout().map(|timeout| timeout.saturating_add(HEAD_START));
        timeout.map_or(options, |timeout| options.attempt_timeout(timeout))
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
        let options = self.describe(&request, extensions.get().copied().unwrap_or_default());
        let upload = request.body().and_then(|body| Upload::of(body.as_bytes().map(<[u8]>::len)));
        let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
        let sending = Sending { follow_none: !self.follows, one_shot_body: stream.is_some() };
        let mut sender = Sender {
            upload: upload.as_ref().filter(|_| self.is_last || stream.is_some()),
            request,
            stream,
            elsewhere: self.elsewhere.as_deref(),
            next,
            extensions,
            route: Route::default(),
        };
        let end = exchange::run(&self.driver, options, sending, upload.as_ref(), &mut sender).await;

        let stop = end.as_ref().map_or_else(|end| Some(&end.stop), |it| it.extensions().get());
        if let Some(stop) = stop {
            sender.extensions.insert(stop.clone());
        }
        Ok(end.map_err(Error::middleware)?.map(Body::wrap).into())
    }
}
