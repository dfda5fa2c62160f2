//! A request that is kept for each send of it, and what a redirect makes of it.

use http::Method;
use http::header::{HeaderName, LOCATION, TRANSFER_ENCODING};
use reqwest::{Body, Request, Response};

use crate::redirect;

pub(super) struct Outgoing {
    /// With its body, if that is in memory.
    request: Request,
    stream: Stream,
    /// Whether a redirect has taken it from the origin that its credentials are for.
    pub has_left_origin: bool,
}

enum Stream {
    None,
    Unsent(Body),
    Spent,
}

impl Outgoing {
    pub fn new(mut request: Request) -> Self {
        let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
        Self {
            request,
            stream: stream.map_or(Stream::None, Stream::Unsent),
            has_left_origin: false,
        }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn is_replayable(&self) -> bool {
        matches!(self.stream, Stream::None)
    }

    /// The request for one send. `None` if its body is a stream that has been sent.
    pub fn take(&mut self) -> Option<Request> {
        let mut request = self.request.try_clone()?;
        if !self.is_replayable() {
            let Stream::Unsent(body) = std::mem::replace(&mut self.stream, Stream::Spent) else {
                return None;
            };
            *request.body_mut() = Some(body);
        }
        Some(request)
    }

    /// The request that follows `response`, if that is a redirect that may be followed.
    pub fn follow(&self, response: &Response, idempotent: bool, hops: u32) -> Option<Self> {
        let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
        // Later middleware may have sent it elsewhere than the request says.
        let (from, to) = (response.url(), response.url().join(location).ok()?);
        let (status, method) = (response.status().as_u16(), self.request.method().as_str());
        let hop = redirect::follow(status, method, idempotent, from.as_str(), to.as_str(), hops)?;
        if !hop.as_get && !self.is_replayable() {
            return None;
        }

        let mut request = self.request.try_clone()?;
        *request.url_mut() = to;
        if hop.as_get {
            (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
        }
        let is_kept = |name: &HeaderName| {
            let describes_body = name.as_str().starts_with("content-") || name == TRANSFER_ENCODING;
            !(hop.as_get && describes_body)
                && (!hop.other_origin || redirect::is_harmless(name.as_str()))
        };
        let kept = self.request.headers().iter().filter(|(name, _)| is_kept(name));
        *request.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        let has_left_origin = self.has_left_origin || hop.other_origin;
        Some(Self { request, stream: Stream::None, has_left_origin })
    }
}
