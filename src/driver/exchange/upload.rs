//! Sees a request's body move, so that the attempt's timeout doesn't end a long upload.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::Now;
use crate::driver::clock::tokio_now;

/// A body is handed over in pieces of this size, since a client shows progress only by asking for
/// the next. One that is no longer needs no watching.
const PIECE: usize = 64 * 1024;
/// The rate at which a body that can't be watched is taken to move.
const BYTES_PER_SECOND: f64 = 64.0 * 1024.0;

/// The progress of a request's body that is long, or of unknown length.
#[derive(Clone)]
pub(in crate::driver) struct Upload {
    length: usize,
    /// `None` unless the body is watched.
    moved: Arc<Mutex<Option<Now>>>,
}

impl Upload {
    pub fn of(length: Option<usize>) -> Option<Self> {
        let upload = || Self { length: length.unwrap_or(0), moved: Arc::default() };
        length.is_none_or(|length| length > PIECE).then(upload)
    }

    /// When the body of a send that began at `start` last moved, or is taken to stop moving.
    pub(super) fn moved(&self, start: Now) -> Now {
        let allowance = Duration::from_secs_f64(self.length as f64 / BYTES_PER_SECOND);
        self.lock().unwrap_or(start + allowance)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Now>> {
        self.moved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request's body whose progress redial sees.
pub struct RequestBody<B> {
    /// What is left of the last frame.
    data: Bytes,
    rest: Pin<Box<B>>,
    upload: Option<Upload>,
}

impl<B> RequestBody<B> {
    pub(in crate::driver) fn new(body: B, upload: Option<Upload>) -> Self {
        let body = Self { data: Bytes::new(), rest: Box::pin(body), upload };
        body.note_progress();
        body
    }

    fn note_progress(&self) {
        if let Some(upload) = &self.upload {
            *upload.lock() = Some(tokio_now());
        }
    }
}

impl<B: Body<Data = Bytes>> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.data.is_empty() {
            match ready!(self.rest.as_mut().poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => self.data = data,
                other => return Poll::Ready(other.and_then(Result::err).map(Ok)),
            }
        }
        self.note_progress();
        let length = self.data.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.data.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.rest.size_hint() + SizeHint::with_exact(self.data.len() as u64)
    }
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
