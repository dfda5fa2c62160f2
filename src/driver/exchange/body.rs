//! A response's body, which redial can look into without taking anything from the caller.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io, mem};

use bytes::{Bytes, BytesMut};
use http::Response;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::BoxError;
use crate::base::stop::Spoken;
use crate::base::time::nanos;
use crate::driver::clock::tokio_now;
use crate::{BodySlot, CallOptions, MAX_BODY, MAX_BODY_WAIT, Policy};

/// A response's whole body: what redial read of it, and then the rest.
///
/// A read that waits for the policy's `body_idle_ms` fails with an `io::Error` of the kind
/// `TimedOut`. The time between reads doesn't count.
pub struct ResponseBody<B: Body> {
    peeked: Bytes,
    /// What ended the peek: data beyond [`MAX_BODY`], trailers or an error.
    held: Option<Box<Result<Frame<Bytes>, B::Error>>>,
    /// `None` once it has ended.
    rest: Option<Pin<Box<B>>>,
    timer: Pin<Box<Sleep>>,
    max_silence: Duration,
    /// Whether a read is waiting, which the timer then measures.
    waiting: bool,
    slot: Option<Box<BodySlot>>,
}

// Whatever needs pinning is boxed.
impl<B: Body> Unpin for ResponseBody<B> {}

/// Reads as much of the body as the policy needs. What comes in time is kept, and decides.
pub(super) async fn peek<B: Body<Data = Bytes>>(
    response: &mut Response<ResponseBody<B>>,
    policy: &Policy,
    options: &CallOptions,
) {
    let needs_more = |response: &Response<ResponseBody<B>>| {
        let (status, body) = (response.status().as_u16(), response.body());
        body.held.is_none()
            && !body.has_ended()
            && policy.needs_body(options, status, response.headers(), &body.peeked)
    };
    while needs_more(response) && poll_fn(|cx| response.body_mut().poll_peek(cx)).await {}
    response.body_mut().waiting = false;
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(body: B, timer: Pin<Box<Sleep>>, max_silence: Duration) -> Self {
        let (peeked, rest) = (Bytes::new(), Some(Box::pin(body)));
        Self { peeked, held: None, rest, timer, max_silence, waiting: false, slot: None }
    }

    pub(super) fn peeked(&self) -> &[u8] {
        &self.peeked
    }

    /// Counts the call as in flight while the rest is being read.
    pub(super) fn occupy(&mut self, slot: Option<BodySlot>) {
        self.slot = slot.filter(|_| !self.has_ended()).map(Box::new);
    }

    fn has_ended(&self) -> bool {
        self.rest.as_ref().is_none_or(Body::is_end_stream)
    }
}

impl<B: Body<Data = Bytes>> ResponseBody<B> {
    /// Takes one frame. False if there is none to take, or no time left for it.
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(false) };
        let Poll::Ready(frame) = rest.as_mut().poll_frame(cx) else {
            if !mem::replace(&mut self.waiting, true) {
                let deadline = self.timer.deadline().min(Instant::now() + MAX_BODY_WAIT);
                self.timer.as_mut().reset(deadline);
            }
            return self.timer.as_mut().poll(cx).map(|()| false);
        };
        match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(mut data))) => {
                let room = MAX_BODY - self.peeked.len();
                self.held =
                    (data.len() > room).then(|| Ok(Frame::data(data.split_off(room))).into());
                self.peeked = joined(mem::take(&mut self.peeked), data);
            }
            Some(Ok(Err(trailers))) => (self.held, self.rest) = (Some(Ok(trailers).into()), None),
            Some(Err(error)) => (self.held, self.rest) = (Some(Err(error).into()), None),
            None => self.rest = None,
        }
        Poll::Ready(!self.timer.is_elapsed())
    }
}

/// Most bodies come in one piece, which is not copied. Any further pieces grow one buffer.
fn joined(first: Bytes, second: Bytes) -> Bytes {
    if first.is_empty() {
        return second;
    }
    let mut both = BytesMut::from(first);
    both.extend_from_slice(&second);
    both.freeze()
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
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut this.peeked)))));
        }
        if let Some(held) = this.held.take() {
            return Poll::Ready(Some((*held).map_err(Into::into)));
        }
        let Some(rest) = this.rest.as_mut().filter(|rest| !rest.is_end_stream()) else {
            return Poll::Ready(None);
        };
        if let Some(slot) = this.slot.as_mut().filter(|_| !this.waiting) {
            slot.reading(true, tokio_now());
        }
        let frame = match rest.as_mut().poll_frame(cx).map_err(Into::into) {
            Poll::Ready(frame) => frame,
            Poll::Pending => {
                if !mem::replace(&mut this.waiting, true) {
                    this.timer.as_mut().reset(Instant::now() + this.max_silence);
                }
                ready!(this.timer.as_mut().poll(cx));
                let silence = Spoken(nanos(this.max_silence));
                let message = format!("the body was silent for {silence}, redial's body_idle_ms");
                Some(Err(io::Error::new(io::ErrorKind::TimedOut, message).into()))
            }
        };
        this.waiting = false;
        if !matches!(frame, Some(Ok(_))) || this.has_ended() {
            (this.rest, this.slot) = (None, None);
        } else if let Some(slot) = &mut this.slot {
            slot.reading(false, tokio_now());
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.peeked.is_empty() && self.held.is_none() && self.has_ended()
    }

    fn size_hint(&self) -> SizeHint {
        let (held, rest) = (self.held.as_deref(), self.rest.as_ref());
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
