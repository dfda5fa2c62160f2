//! What the reqwest and tower drivers share: a call's attempts and its end, over `http` types.

mod body;
mod error;
mod resend;

use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response};
use http_body::Body;
use tokio::time::Sleep;

pub use body::ResponseBody;
pub use error::{NoResponse, find_cause};
pub(super) use resend::{Resends, spent};

use super::clock::tokio_now;
use super::run::Run;
use super::{AsReply, Driver, Failed, Stopped};
use crate::{CallOptions, Reply};

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Outcome<B> = Result<Response<B>, Failed<BoxError>>;

/// One call's request, and the client that sends it.
pub(super) trait Transport {
    type Body: Body<Data = Bytes, Error: Send> + Send;

    /// Makes one attempt, as far as the head of its last response. It gives `redirected` the status
    /// of each redirect before it follows that.
    fn attempt(
        &mut self,
        redirected: impl FnMut(u16) + Send,
    ) -> impl Future<Output = Outcome<Self::Body>> + Send;

    /// What became of an attempt that was dropped at `timeout`, if more is known than that.
    fn dropped(&self, timeout: Duration) -> Option<Failed<BoxError>>;
}

/// A response, with as much of its body at hand as a decision needs.
struct Received<B: Body>(Response<ResponseBody<B>>);

impl<B: Body> AsReply for Received<B> {
    fn as_reply(&self) -> Reply<'_> {
        Reply::response(self.0.status().as_u16(), self.0.headers(), self.0.body().peeked())
    }
}

/// Hands in an attempt's outcome when dropped. So a 429 pauses the key even if the caller gives up
/// while its body is being read.
struct Arrival<'r, 'd, B: Body> {
    outcome: Option<Result<Received<B>, Failed<BoxError>>>,
    run: &'r mut Run<'d, Received<B>, BoxError>,
}

impl<B: Body> Drop for Arrival<'_, '_, B> {
    fn drop(&mut self) {
        self.run.answer(self.outcome.take());
    }
}

/// Runs a call. The caller gets the last response, with any stop in its extensions, or an error.
pub(super) async fn exchange<T: Transport>(
    driver: &Driver,
    options: CallOptions,
    transport: &mut T,
) -> Result<Response<ResponseBody<T::Body>>, NoResponse> {
    let mut run = Run::new(driver, options, tokio_now);
    let end = loop {
        let attempt = match run.turn().await {
            ControlFlow::Continue(attempt) => attempt,
            ControlFlow::Break(end) => break end,
        };
        // One timer serves for the head, the peek and each silence in the body.
        let mut timer = Box::pin(tokio::time::sleep(attempt.timeout));
        let sent =
            before(&mut timer, pin!(transport.attempt(|status| run.call.redirected(status)))).await;
        let outcome = sent.or_else(|| transport.dropped(attempt.timeout).map(Err)).map(|outcome| {
            Ok(Received(outcome?.map(|body| ResponseBody::new(body, timer, attempt.body_idle))))
        });

        let mut arrival = Arrival { outcome, run: &mut run };
        if let Some(Ok(Received(response))) = &mut arrival.outcome {
            body::peek(response, driver.retrier().policy(), &options).await;
        }
    };

    match end {
        Ok(Received(mut response)) => {
            response.body_mut().occupy(run.call.body_slot());
            if let Some(charge) = run.call.charge() {
                response.extensions_mut().insert(charge);
            }
            Ok(response)
        }
        Err(Stopped { stop, last: Some(Ok(Received(mut response))) }) => {
            if stop.forbids_retry() {
                response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
            }
            response.extensions_mut().insert(stop);
            Ok(response)
        }
        Err(Stopped { stop, last }) => Err(NoResponse { stop, error: last.and_then(Result::err) }),
    }
}

/// The output of `future`, unless `timer` runs out before it is ready.
fn before<F: Future>(
    timer: &mut Pin<Box<Sleep>>,
    mut future: Pin<&mut F>,
) -> impl Future<Output = Option<F::Output>> {
    std::future::poll_fn(move |cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
    })
}
