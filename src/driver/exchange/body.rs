//! A response's body, which redial can look into without taking anything from the caller.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io, mem};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::time::{Instant, Sleep, timeout};

use super::error::BoxError;
use crate::base::stop::Spoken;
use crate::base::time::nanos;
use crate::driver::clock::tokio_now;
use crate::{BodySlot, MAX_BODY};

/// A read that is cancelled just stops polling. So a read that waits is woken this often to renew
/// its slot among the calls in flight, which otherwise lapses after [`LEASE`].
const RENEWAL: Duration = Duration::from_millis(500);
const LEASE: Duration = Duration::from_secs(2);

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
    /// While a read waits: how long it will have waited when the timer next fires.
    silence: Option<Duration>,
    slot: Option<Box<BodySlot>>,
}

// Whatever needs pinning is boxed.
impl<B: Body> Unpin for ResponseBody<B> {}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(body: B, timer: Pin<Box<Sleep>>, max_silence: Duration) -> Self {
        let (peeked, rest) = (Bytes::new(), Some(Box::pin(body)));
        Self { peeked, held: None, rest, timer, max_silence, silence: None, slot: None }
    }

    pub(super) fn peeked(&self) -> &[u8] {
        &self.peeked
    }

    /// Whether a peek could bring more.
    pub(super) fn has_more(&self) -> bool {
        self.held.is_none() && !self.has_ended()
    }

    /// Counts the call as in flight while the rest is being read.
    pub(super) fn occupy(&mut self, slot: Option<BodySlot>) {
        let slot = slot.filter(|_| !self.has_ended());
        self.slot = slot.map(|slot| Box::new(slot.with_lease(nanos(LEASE))));
    }

    fn has_ended(&self) -> bool {
        self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn set_reading(&mut self, reading: bool) {
        if let Some(slot) = &mut self.slot {
            slot.reading(reading, tokio_now());
        }
    }

    /// Ready once a read has waited too long. The wait is counted in steps, so that one which was
    /// cancelled stops counting.
    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        loop {
            if let Some(silence) = self.silence {
                ready!(self.timer.as_mut().poll(cx));
                if silence >= self.max_silence {
                    let silence = Spoken(nanos(silence));
                    let text = format!("the body was silent for {silence}, redial's body_idle_ms");
                    return Poll::Ready(io::Error::new(io::ErrorKind::TimedOut, text));
                }
                self.set_reading(true);
            }
            let silence = self.silence.unwrap_or_default();
            let step =
                if self.slot.is_some() { RENEWAL } else { RENEWAL.max(self.max_silence / 4) };
            let step = step.min(self.max_silence - silence);
            self.silence = Some(silence + step);
            self.timer.as_mut().reset(Instant::now() + step);
        }
    }
}

impl<B: Body<Data = Bytes>> ResponseBody<B> {
    /// Takes one frame, if it comes within `wait`.
    pub(super) async fn peek(&mut self, wait: Duration) {
        let Some(rest) = &mut self.rest else { return };
        let Ok(frame) = timeout(wait, rest.frame()).await else { return };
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
        if this.silence.is_none() {
            this.set_reading(true);
        }
        let Some(rest) = this.rest.as_mut().filter(|rest| !rest.is_end_stream()) else {
            return Poll::Ready(None);
        };
        let frame = match rest.as_mut().poll_frame(cx).map_err(Into::into) {
            Poll::Ready(frame) => frame,
            Poll::Pending => Some(Err(ready!(this.poll_silence(cx)).into())),
        };
        if !matches!(frame, Some(Ok(_))) || this.has_ended() {
            (this.rest, this.slot) = (None, None);
        }
        this.silence = None;
        this.set_reading(false);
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
        rest + SizeHint::with_exact((self.peeked.len() + held) as u64)
    }
}

/// Leaves out the bytes, which may echo the request.
impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
