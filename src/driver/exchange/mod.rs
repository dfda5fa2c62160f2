//! What the reqwest and tower drivers share: the loop around an [`Exchange`], over `http` types.

mod body;
mod error;
mod upload;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response};
use http_body::Body;
use tokio::time::{Instant, Sleep};

pub use body::ResponseBody;
pub(super) use error::BoxError;
pub use error::{NoResponse, find_cause};
pub use upload::RequestBody;
pub(super) use upload::Upload;

use super::asynchronous::sleep;
use super::clock::tokio_now;
use super::handle::Driver;
use super::outcome::Failed;
use crate::attempt::{self, Exchange, Next, Sending};
use crate::redirect::Hop;
use crate::{CallOptions, Failure, Now, Reply, Step, Stop};

pub(super) type Outcome<B> = Result<Response<B>, Failed<BoxError>>;

/// One call's request, and the client that sends it.
pub(super) trait Transport {
    type Body: Body<Data = Bytes, Error: Send> + Send;

    /// Pending while the request would be queued inside the client.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    /// The call is about to wait, so whatever the client has reserved for it should go to others.
    fn release(&mut self) {}

    /// Puts one request on the wire, and returns at the head of its response. With no `hop` it
    /// begins an attempt. With one it goes to the last response's `Location`, or else as before.
    fn send(&mut self, hop: Option<Hop>) -> impl Future<Output = Outcome<Self::Body>> + Send;

    /// What the last send showed of redirects.
    fn redirect(&self) -> Option<Redirect<'_>> {
        None
    }
}

pub(super) struct Redirect<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// The client has followed it, or may have. Otherwise the response offers it.
    pub is_past: bool,
}

/// Runs a call whose `options` describe its request. The caller gets the last response, with any
/// stop in its extensions, or an error.
pub(super) async fn run<T: Transport>(
    driver: &Driver,
    options: CallOptions,
    sending: Sending,
    upload: Option<&Upload>,
    transport: &mut T,
) -> Result<Response<ResponseBody<T::Body>>, NoResponse> {
    let now = tokio_now();
    let exchange = Exchange::described(driver.retrier(), options, sending, now);
    let mut call = Running { driver, exchange, last: None, has_ended: false };
    let (mut next, mut max_silence) = (call.exchange.poll(now), Duration::ZERO);
    loop {
        if let Next::Step(step) = &next {
            driver.report_step(&call.exchange.call().0, step);
        }
        let (hop, timeout) = match next {
            Next::Step(Step::Send { timeout, body_idle, .. }) => {
                max_silence = body_idle;
                (None, timeout)
            }
            Next::Follow { hop, timeout } | Next::Resend { hop, timeout } => (Some(hop), timeout),
            Next::Read { wait } => {
                if let Some(Ok(response)) = &mut call.last {
                    response.body_mut().peek(wait).await;
                }
                next = call.respond(None);
                continue;
            }
            Next::Step(Step::Wait { delay, .. } | Step::InFlight { delay, .. }) => {
                transport.release();
                sleep(delay, |waker| call.exchange.wake_with(waker)).await;
                next = call.exchange.poll(tokio_now());
                continue;
            }
            Next::Step(Step::Done) => return Ok(call.done()),
            Next::Step(Step::Stop(stop)) => return call.stopped(stop),
        };

        // Closes the discarded response before its successor needs a connection.
        call.last = None;
        // One timer serves for the head, and then for each silence in the body.
        let mut timer = Box::pin(tokio::time::sleep(timeout));
        let outcome = match call.leave_queue(transport, &mut timer).await {
            Ok(()) => {
                let upload = upload.filter(|_| hop.is_none_or(|hop| !hop.as_get));
                call.transfer(pin!(transport.send(hop)), upload, &mut timer).await
            }
            Err(error) => Some(Err(Failed { failure: Failure::NotSent, error })),
        };
        let outcome = outcome.map(|outcome| {
            outcome.map(|response| response.map(|body| ResponseBody::new(body, timer, max_silence)))
        });
        next = call.hand_in(outcome, transport.redirect());
    }
}

/// A call between its steps. Dropping it cancels the call.
struct Running<'d, B: Body> {
    driver: &'d Driver,
    exchange: Exchange,
    /// What the last send brought. `None` if redial timed it out.
    last: Option<Result<Response<ResponseBody<B>>, BoxError>>,
    has_ended: bool,
}

impl<B: Body> Running<'_, B> {
    async fn leave_queue(
        &mut self,
        transport: &mut impl Transport,
        timer: &mut Pin<Box<Sleep>>,
    ) -> Result<(), BoxError> {
        let mut was_queued = false;
        poll_fn(|cx| {
            let ready = transport.poll_ready(cx);
            was_queued |= ready.is_pending();
            if was_queued && !self.restart(timer, tokio_now()) {
                return Poll::Ready(Err("the service was not ready by the deadline".into()));
            }
            if ready.is_pending() && timer.as_mut().poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
            ready
        })
        .await
    }

    /// `None` if the attempt's time runs out first.
    fn transfer<F: Future>(
        &mut self,
        mut send: Pin<&mut F>,
        upload: Option<&Upload>,
        timer: &mut Pin<Box<Sleep>>,
    ) -> impl Future<Output = Option<F::Output>> {
        let upload = upload.map(|upload| (upload, tokio_now()));
        poll_fn(move |cx| {
            let sent = send.as_mut().poll(cx);
            let mut has_moved = |timer: &mut _| {
                upload.is_some_and(|(it, start)| self.restart(timer, it.moved(start)))
            };
            if sent.is_ready() {
                has_moved(timer); // What follows a long upload has its time too.
                return sent.map(Some);
            }
            while timer.as_mut().poll(cx).is_ready() {
                if !has_moved(timer) {
                    return Poll::Ready(None);
                }
            }
            Poll::Pending
        })
    }

    /// Counts the attempt's timeout from its last progress. False if no time is left.
    fn restart(&mut self, timer: &mut Pin<Box<Sleep>>, moved: Now) -> bool {
        let left = self.exchange.progress(moved, tokio_now());
        timer.as_mut().reset(Instant::now() + left);
        !left.is_zero()
    }

    fn hand_in(
        &mut self,
        outcome: Option<Outcome<ResponseBody<B>>>,
        mut redirect: Option<Redirect<'_>>,
    ) -> Next {
        if let Some(Redirect { from, to, .. }) = redirect.take_if(|it| it.is_past) {
            self.exchange.redirected(303, from, to);
        }
        match outcome {
            Some(Ok(response)) => {
                self.last = Some(Ok(response));
                self.respond(redirect.map(|it| (it.from, it.to)))
            }
            Some(Err(Failed { failure, error })) => {
                let is_refused = find_cause(&*error).is_some_and(is_refused_stream);
                self.last = Some(Err(error));
                match is_refused {
                    true => self.exchange.refused(true, tokio_now()),
                    false => self.exchange.failure(failure, tokio_now()),
                }
            }
            None => self.exchange.failure(Failure::TimedOut, tokio_now()),
        }
    }

    fn respond(&mut self, redirect: Option<(&str, &str)>) -> Next {
        let Some(Ok(last)) = &self.last else { unreachable!("only a response has a body to read") };
        let (status, headers) = (last.status().as_u16(), last.headers());
        let (body, more) = (last.body().peeked(), last.body().has_more());
        let response = attempt::Response { status, headers, body, more, redirect };
        self.exchange.response(response, tokio_now())
    }

    fn done(&mut self) -> Response<ResponseBody<B>> {
        self.has_ended = true;
        let Some(Ok(mut response)) = self.last.take() else { unreachable!("no failure is done") };
        response.body_mut().occupy(self.exchange.call().body_slot());
        if let Some(charge) = self.exchange.call().charge() {
            response.extensions_mut().insert(charge);
        }
        response
    }

    fn stopped(&mut self, stop: Stop) -> Result<Response<ResponseBody<B>>, NoResponse> {
        self.has_ended = true;
        let mut response = match self.last.take() {
            Some(Ok(response)) => response,
            last => return Err(NoResponse { stop, error: last.and_then(Result::err) }),
        };
        if stop.forbids_retry() {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response.extensions_mut().insert(stop);
        Ok(response)
    }
}

impl<B: Body> Drop for Running<'_, B> {
    fn drop(&mut self) {
        if self.has_ended || std::thread::panicking() {
            return;
        }
        let now = tokio_now();
        // A 429 pauses the key even if the caller gives up while its body is being read. Any other
        // response has been handed in already, and is refused.
        if let Some(Ok(last)) = &self.last {
            let reply =
                Reply::response(last.status().as_u16(), last.headers(), last.body().peeked());
            let _ = self.exchange.handle_reply(self.exchange.call().attempts(), reply, now);
        }
        self.exchange.cancel(now);
        let step = self.exchange.step(now);
        self.driver.report_step(&self.exchange.call().0, &step);
    }
}

/// RFC 9113, 8.7. h2 gives a peer's GOAWAY only to the streams above its last id.
fn is_refused_stream(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
}
