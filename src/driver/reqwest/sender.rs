//! One call's sends through reqwest, and what their errors prove.

use http::header::LOCATION;
use http::{Extensions, Method};
use reqwest::{Body, Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{Error, Next};
use tokio::time::Instant;

use super::elsewhere::Elsewhere;
use crate::Failure;
use crate::driver::exchange::{BoxError, Outcome, Redirect, RequestBody, Transport};
use crate::driver::exchange::{Upload, find_cause};
use crate::driver::outcome::Failed;
use crate::redirect::Hop;

pub(super) struct Sender<'a> {
    /// The caller's, with its body if that is in memory.
    pub request: Request,
    /// A body that is not, until it is sent.
    pub stream: Option<Body>,
    /// Present if the body is to be watched.
    pub upload: Option<&'a Upload>,
    /// `None` if the client is the user's, and may follow redirects unseen.
    pub elsewhere: Option<&'a Elsewhere>,
    pub next: Next<'a>,
    pub extensions: &'a mut Extensions,
    pub route: Route,
}

/// Where one attempt has been.
#[derive(Default)]
pub(super) struct Route {
    /// When the caller's timeout runs out. As in reqwest, it runs on through redirects.
    ends: Option<Instant>,
    /// The target of the last hop.
    url: Option<Url>,
    /// The last response's URL, unless that is the request's, and its `Location`.
    answered_by: Option<Url>,
    location: Option<Url>,
    has_failed: bool,
}

impl Sender<'_> {
    fn prepare(&mut self, hop: Option<Hop>) -> Request {
        let mut request = self.request.try_clone().expect("a stream has been taken out of it");
        let route = &mut self.route;
        if hop.is_none() {
            let timeout = request.timeout().copied().or(self.elsewhere.and_then(|it| it.timeout));
            let ends = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
            *route = Route { ends, ..Route::default() };
        } else if let Some(ends) = route.ends {
            *request.timeout_mut() = Some(ends.saturating_duration_since(Instant::now()));
        }
        let hop = hop.unwrap_or_default();
        route.url = route.location.take().or(route.url.take());
        if let Some(url) = &route.url {
            *request.url_mut() = url.clone();
            let kept = self.request.headers().iter().filter(|(name, _)| hop.keeps(name.as_str()));
            *request.headers_mut() = kept.map(|(name, it)| (name.clone(), it.clone())).collect();
        }
        let body = request.body_mut().take().or(self.stream.take());
        if hop.as_get {
            *request.method_mut() = Method::GET;
        } else if let Some(upload) = self.upload {
            let watched = |body| Body::wrap(RequestBody::new(body, Some(upload.clone())));
            *request.body_mut() = body.map(watched);
        } else {
            *request.body_mut() = body;
        }
        request
    }
}

impl Transport for Sender<'_> {
    type Body = Body;

    async fn send(&mut self, hop: Option<Hop>) -> Outcome<Body> {
        let request = self.prepare(hop);
        let sent = match self.elsewhere.filter(|_| hop.is_some_and(|hop| hop.other_origin)) {
            Some(elsewhere) => elsewhere.client.execute(request).await.map_err(Error::from),
            None => self.next.clone().run(request, self.extensions).await,
        };
        self.route.has_failed = sent.is_err();
        let response = sent.map_err(sort)?;
        // Later middleware, or the user's client, may have sent it elsewhere than the request says.
        let is_moved = without_fragment(response.url()) != without_fragment(self.request.url());
        self.route.answered_by = is_moved.then(|| response.url().clone());
        self.route.location = location(&response);
        Ok(into_http(response))
    }

    fn redirect(&self) -> Option<Redirect<'_>> {
        let (asked, route) = (self.request.url().as_str(), &self.route);
        let answered_by = route.answered_by.as_ref().map(Url::as_str);
        if self.elsewhere.is_some() {
            let to = route.location.as_ref()?.as_str();
            return Some(Redirect { from: answered_by.unwrap_or(asked), to, is_past: false });
        }
        let to = if route.has_failed { asked } else { answered_by? };
        Some(Redirect { from: asked, to, is_past: true })
    }
}

fn location(response: &Response) -> Option<Url> {
    let headers = response.status().is_redirection().then(|| response.headers())?;
    let location = headers.get(LOCATION).filter(|location| !location.is_empty())?;
    response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

/// reqwest drops the fragment from a response's URL.
fn without_fragment(url: &Url) -> &str {
    &url.as_str()[..url.as_str().len() - url.fragment().map_or(0, |it| it.len() + 1)]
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
