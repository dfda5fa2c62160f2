//! A response's body, which redial can look into without taking anything from the caller.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::time::{Instant, Sleep, timeout_at};

use super::BoxError;
use crate::MAX_BODY;

/// How long an error's body may take to show its start. It nearly always comes with the head.
const PEEK_TIMEOUT: Duration = Duration::from_secs(5);

/// A response's whole body: what redial read of it, and then the rest.
///
/// If the attempt's timeout runs out before the rest has been read, it fails with an `io::Error`
/// of the kind `TimedOut`.
pub struct ResponseBody<B: Body> {
    peeked: BytesMut,
    /// What ended the peek: data beyond [`MAX_BODY`], trailers or an error.
    held: Option<Result<Frame<Bytes>, B::Error>>,
    /// `None` once it has ended.
    rest: Option<Pin<Box<B>>>,
    timer: Pin<Box<Sleep>>,
}

// Whatever needs pinning is boxed.
impl<B: Body> Unpin for ResponseBody<B> {}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(body: B, timer: Pin<Box<Sleep>>) -> Self {
        Self { peeked: BytesMut::new(), held: None, rest: Some(Box::pin(body)), timer }
    }

    pub(super) fn peeked(&self) -> &[u8] {
        &self.peeked
    }
}

impl<B: Body<Data = Bytes>> ResponseBody<B> {
    /// Reads up to [`MAX_BODY`] bytes, for as long as they may take.
    pub(super) async fn peek(&mut self) {
        let deadline = self.timer.deadline().min(Instant::now() + PEEK_TIMEOUT);
        // What came in time is kept, and decides.
        let _ = timeout_at(deadline, self.fill()).await;
    }

    async fn fill(&mut self) {
        while self.peeked.len() < MAX_BODY
            && let Some(rest) = &mut self.rest
        {
            match rest.frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(mut data))) => {
                    let room = MAX_BODY - self.peeked.len();
                    self.peeked.extend_from_slice(&data.split_to(room.min(data.len())));
                    self.held = (!data.is_empty()).then(|| Ok(Frame::data(data)));
                }
                Some(Ok(Err(trailers))) => (self.held, self.rest) = (Some(Ok(trailers)), None),
                Some(Err(error)) => (self.held, self.rest) = (Some(Err(error)), None),
                None => self.rest = None,
            }
        }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if !this.peeked.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(this.peeked.split().freeze()))));
        }
        if let Some(held) = this.held.take() {
            return Poll::Ready(Some(held.map_err(Into::into)));
        }
        let Some(rest) = this.rest.as_mut().filter(|rest| !rest.is_end_stream()) else {
            return Poll::Ready(None);
        };
        if this.timer.as_mut().poll(cx).is_ready() {
            this.rest = None;
            let error = io::Error::new(io::ErrorKind::TimedOut, "the attempt's timeout ran out");
            return Poll::Ready(Some(Err(error.into())));
        }
        rest.as_mut().poll_frame(cx).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.peeked.is_empty()
            && self.held.is_none()
            && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let (held, rest) = (self.held.as_ref(), self.rest.as_ref());
        let rest = match held {
            Some(Err(_)) => SizeHint::new(),
            _ => rest.map_or(SizeHint::with_exact(0), Body::size_hint),
        };
        let held = held.and_then(|held| held.as_ref().ok()?.data_ref()).map_or(0, Bytes::len);
        let at_hand = (self.peeked.len() + held) as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(at_hand));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(at_hand));
        }
        hint
    }
}

/// Leaves out the bytes, which may echo the request.
impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
