//! What only the tower driver does, on tokio's paused clock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use redial::driver::Driver;
use redial::driver::tower::{NoResponse, RedialLayer};
use redial::{CallOptions, Failure, MAX_BODY, Policy, Stop};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tower::limit::{ConcurrencyLimit, GlobalConcurrencyLimitLayer};
use tower::{Layer, ServiceExt, service_fn};

use crate::client::FOREVER;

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
    let started = Instant::now();
    let (first, second) = tokio::join!(call(), call());
    assert_eq!([first.unwrap().status(), second.unwrap().status()], [200, 200]);
    assert_eq!(started.elapsed().as_secs(), 40);
}

#[tokio::test(start_paused = true)]
async fn only_the_deadline_ends_a_wait_for_readiness() {
    let permits = Arc::new(Semaphore::new(1));
    let busy = service_fn(|_: Request<()>| async { respond(529, String::new()) });
    let limited = GlobalConcurrencyLimitLayer::with_semaphore(Arc::clone(&permits)).layer(busy);
    let request = Request::builder().extension(CallOptions::new().deadline(FOREVER)).body(());
    let (call, started) = (layer().layer(limited).oneshot(request.unwrap()), Instant::now());
    let (result, _kept) = tokio::join!(biased; call, permits.acquire());

    let stop = result.unwrap_err().downcast::<NoResponse>().unwrap().stop;
    assert_eq!((stop.failure(), stop.may_have_run()), (Some(Failure::NotSent), false));
    assert_eq!((stop.attempts(), started.elapsed().as_secs()), (2, FOREVER.as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_holds_no_permit() {
    let permits = Arc::new(Semaphore::new(1));
    let done = service_fn(|_: Request<()>| async { respond(200, String::new()) });
    let limited = GlobalConcurrencyLimitLayer::with_semaphore(Arc::clone(&permits)).layer(done);
    let service = layer().layer(limited);
    let batch = join_all((0..61).map(|_| service.clone().oneshot(Request::new(()))));
    let free_meanwhile = async {
        tokio::time::sleep(Duration::from_secs(30)).await; // the last is over the rate limit
        permits.available_permits()
    };
    assert_eq!(tokio::join!(batch, free_meanwhile).1, 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_body_that_is_not_watched_has_time_for_its_length() {
    let layer = RedialLayer::new(Driver::new(Policy::http()), |never: &Infallible| match *never {});
    let hangs = service_fn(|_| std::future::pending::<Result<Response<String>, _>>());
    let (request, started) = (Request::post("/").body("x".repeat(100 << 16)), Instant::now());
    layer.layer(hangs).oneshot(request.unwrap()).await.unwrap_err();
    assert_eq!(started.elapsed().as_secs(), 100 + 60);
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
