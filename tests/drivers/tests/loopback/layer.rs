//! What only the tower driver does, on tokio's paused clock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use redial::driver::Driver;
use redial::driver::tower::{NoResponse, RedialLayer};
use redial::{CallOptions, Failure, MAX_BODY, Stop};
use tokio::sync::Semaphore;
use tower::limit::{ConcurrencyLimit, GlobalConcurrencyLimitLayer};
use tower::{Layer, ServiceExt, service_fn};

fn layer() -> RedialLayer<(), Infallible> {
    RedialLayer::new(Driver::default(), |never| match *never {})
}

fn respond<B>(status: u16, body: B) -> Result<Response<B>, Infallible> {
    Ok(Response::builder().status(status).body(body).unwrap())
}

#[tokio::test(start_paused = true)]
async fn each_attempt_waits_for_the_service_to_be_ready() {
    let calls = Arc::new(AtomicUsize::new(0));
    let busy_at_first = service_fn(move |_: Request<()>| {
        let status = if calls.fetch_add(1, Ordering::SeqCst) < 2 { 529 } else { 200 };
        async move {
            tokio::time::sleep(Duration::from_secs(10)).await;
            respond(status, String::new())
        }
    });
    // It panics if it is called without `poll_ready`, and never ends if a permit is kept.
    let service = layer().layer(ConcurrencyLimit::new(busy_at_first, 1));
    let call = || service.clone().oneshot(Request::new(()));
    let started = tokio::time::Instant::now();
    let (first, second) = tokio::join!(call(), call());
    assert_eq!([first.unwrap().status(), second.unwrap().status()], [200, 200]);
    assert_eq!(started.elapsed().as_secs(), 40);
}

#[tokio::test(start_paused = true)]
async fn a_retry_whose_service_is_never_ready_was_not_sent() {
    let permits = Arc::new(Semaphore::new(1));
    let busy = service_fn(|_: Request<()>| async { respond(529, String::new()) });
    let limited = GlobalConcurrencyLimitLayer::with_semaphore(Arc::clone(&permits)).layer(busy);
    let call = layer().layer(limited).oneshot(Request::new(()));
    let (result, _kept) = tokio::join!(biased; call, permits.acquire());

    let end = result.unwrap_err().downcast::<NoResponse>().unwrap();
    assert_eq!((end.stop.failure(), end.stop.may_have_run()), (Some(Failure::NotSent), false));
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_the_requests_extensions() {
    let service = layer().layer(service_fn(|request: Request<()>| async move {
        respond(529, request.extensions().get::<&str>().unwrap().to_string())
    }));
    let options = CallOptions::new().max_attempts(4);
    let request = Request::builder().extension("mine").extension(options).body(()).unwrap();
    let response = service.oneshot(request).await.unwrap();
    assert_eq!(response.extensions().get().map(Stop::attempts), Some(4));
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "mine");
}

/// A body that counts the frames that are taken from it.
struct Frames(VecDeque<Frame<Bytes>>, Arc<AtomicUsize>);

impl Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.1.fetch_add(1, Ordering::SeqCst);
        Poll::Ready(self.0.pop_front().map(Ok))
    }
}

#[tokio::test(start_paused = true)]
async fn no_more_is_read_than_a_decision_needs_and_trailers_survive() {
    for (status, kibibytes, read) in [(200, 100, 0), (400, 100, MAX_BODY / 1024), (400, 2, 3)] {
        let taken = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&taken);
        let service = layer().layer(service_fn(move |_: Request<()>| {
            let data = (0..kibibytes).map(|_| Frame::data(vec![b' '; 1024].into()));
            let trailers = HeaderMap::from_iter([(http::header::ETAG, 7.into())]);
            let frames = data.chain([Frame::trailers(trailers)]).collect();
            std::future::ready(respond(status, Frames(frames, Arc::clone(&count))))
        }));
        let response = service.oneshot(Request::new(())).await.unwrap();
        assert_eq!(taken.load(Ordering::SeqCst), read);

        let body = response.into_body().collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["etag"], "7");
        assert_eq!(body.to_bytes().len(), kibibytes * 1024);
    }
}
