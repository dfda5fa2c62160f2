//! One attempt through reqwest: its redirects, its resends, and what its errors prove.

use std::io;
use std::time::Duration;

use http::Extensions;
use reqwest::{Body, Client, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Next};
use tokio::time::Instant;

use super::outgoing::Outgoing;
use crate::Failure;
use crate::driver::Failed;
use crate::driver::exchange::{BoxError, Outcome, Resends, Transport, find_cause, spent};

/// The status to assume of a redirect that can't be seen: after it, the request has run.
const UNSEEN_REDIRECT: u16 = 303;

#[derive(Clone, Debug)]
pub(super) enum Redirects {
    /// By redial, through `anonymous` once they leave the origin.
    Followed {
        anonymous: Client,
    },
    Returned,
    /// The client is the user's, and may follow them unseen.
    UpToTheClient,
}

pub(super) struct Sender<'a> {
    pub request: Outgoing,
    pub idempotent: bool,
    pub redirects: &'a Redirects,
    pub next: Next<'a>,
    pub extensions: &'a mut Extensions,
}

impl Transport for Sender<'_> {
    type Body = Body;

    async fn attempt(&mut self, mut redirected: impl FnMut(u16) + Send) -> Outcome<Body> {
        let (mut hop, mut hops, mut resends) = (None::<Box<Outgoing>>, 0, Resends::default());
        // As in reqwest, a request's timeout runs on through its redirects.
        let timeout = self.request.request().timeout().map(|&timeout| (Instant::now(), timeout));
        let may_redirect_unseen = matches!(self.redirects, Redirects::UpToTheClient);
        loop {
            let current = hop.as_deref_mut().unwrap_or(&mut self.request);
            let mut request = current.take().ok_or_else(spent)?;
            if let Some((started, timeout)) = timeout {
                *request.timeout_mut() = Some(timeout.saturating_sub(started.elapsed()));
            }
            let sent = match self.redirects {
                Redirects::Followed { anonymous } if current.has_left_origin => {
                    anonymous.execute(request).await.map_err(Error::from)
                }
                _ => self.next.clone().run(request, self.extensions).await,
            };
            let response = match sent.map_err(sort) {
                Ok(response) => response,
                Err(mut failed) => {
                    if may_redirect_unseen {
                        redirected(UNSEEN_REDIRECT);
                    }
                    let is_safe = self.idempotent || !may_redirect_unseen;
                    if resends.allow(&mut failed, is_safe && current.is_replayable()) {
                        continue;
                    }
                    return Err(failed);
                }
            };
            if may_redirect_unseen && !is_from(&response, current.request().url()) {
                redirected(UNSEEN_REDIRECT);
            }
            if response.status().is_redirection()
                && let Redirects::Followed { .. } = self.redirects
                && let Some(next) = current.follow(&response, self.idempotent, hops)
            {
                redirected(response.status().as_u16());
                (hop, hops) = (Some(Box::new(next)), hops + 1);
            } else {
                return Ok(into_http(response));
            }
        }
    }

    /// reqwest's timer and redial's then run out together, and either may be first.
    fn dropped(&self, timeout: Duration) -> Option<Failed<BoxError>> {
        (self.request.request().timeout() == Some(&timeout)).then(|| Failed {
            failure: Failure::TimedOut,
            error: io::Error::new(io::ErrorKind::TimedOut, "the request's timeout ran out").into(),
        })
    }
}

/// reqwest drops the fragment from a response's URL.
fn is_from(response: &Response, url: &reqwest::Url) -> bool {
    response.url().as_str().split('#').next() == url.as_str().split('#').next()
}

fn sort(error: Error) -> Failed<BoxError> {
    let error = match error {
        Error::Reqwest(error) => error,
        // Unlike `into`, this leaves a box that downcasts to the error's own type.
        Error::Middleware(error) => {
            return anyhow::Error::reallocate_into_boxed_dyn_error_without_backtrace(error).into();
        }
    };
    let bad_certificate = matches!(find_cause(&error), Some(rustls::Error::InvalidCertificate(_)));
    let failure = if error.is_builder() || error.is_redirect() || bad_certificate {
        Failure::Permanent
    } else if error.is_connect() {
        Failure::NotSent
    } else if error.is_timeout() {
        Failure::TimedOut
    } else {
        Failure::Interrupted
    };
    // reqwest prints the URL, which may hold a key.
    Failed { failure, error: error.without_url().into() }
}

/// reqwest's own conversion loses the URL, unless it rides in an extension that only a builder can add.
fn into_http(mut response: Response) -> http::Response<Body> {
    let mut carrier = http::Response::builder();
    let swap = |carrier: &mut http::response::Builder, response: &mut Response| {
        let extensions = carrier.extensions_mut().expect("nothing has made the builder fail");
        std::mem::swap(extensions, response.extensions_mut());
    };
    swap(&mut carrier, &mut response);
    carrier = carrier.url(response.url().clone());
    swap(&mut carrier, &mut response);
    response.into()
}
