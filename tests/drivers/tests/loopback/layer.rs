//! The tower driver and the code that it shares with reqwest's, on tokio's paused clock.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use redial::driver::Driver;
use redial::driver::tower::{NoResponse, RedialLayer, ResponseBody};
use redial::{CallOptions, Charge, Failure, MAX_BODY, Policy, Stop};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tower::limit::{ConcurrencyLimit, GlobalConcurrencyLimitLayer};
use tower::{Layer, ServiceExt, service_fn};

use crate::{HOUR, SECOND, driver, patient};

fn layer<B: Clone>(driver: &Driver) -> RedialLayer<B, Infallible> {
    RedialLayer::new(driver.clone(), |never| match *never {})
}

/// A 429 asks for 100 s.
fn respond<B>(status: u16, body: B) -> Result<Response<B>, Infallible> {
    let response = Response::builder().status(status);
    let response = if status == 429 { response.header("retry-after", 100) } else { response };
    Ok(response.body(body).unwrap())
}

/// Posts `body` to a service that answers with `status`. `None` if the call may not go at once.
async fn post<B: Clone + Send + 'static>(
    (driver, options): (&Driver, CallOptions),
    (url, body): (&str, B),
    status: u16,
) -> Option<Response<ResponseBody<String>>> {
    let options = options.max_attempts(1).max_queue(Duration::ZERO);
    let service = layer(driver).layer(service_fn(move |_| ready(respond(status, String::new()))));
    service.oneshot(Request::post(url).extension(options).body(body).unwrap()).await.ok()
}

#[tokio::test(start_paused = true)]
async fn refusals_hold_only_their_own_origin_and_key() {
    let (driver, options) = (driver(patient()), CallOptions::new());
    let is_sent = async |key, url, status| {
        post((&driver, options.key(key)), (url, ()), status).await.is_some()
    };
    for _ in 0..10 {
        is_sent("a", "http://one.test/", 429).await;
    }
    assert!(!is_sent("a", "http://one.test/", 200).await);
    assert!(driver.key("a").usage().held_by.is_some());
    assert!(is_sent("a", "http://two.test/", 200).await);
    assert!(is_sent("b", "http://one.test/", 200).await);
}

#[tokio::test(start_paused = true)]
async fn a_body_in_memory_has_a_cost_that_can_be_corrected() {
    let policy = r#"{"extends": "openai", "rate_limit": {"cost": 15, "per_ms": 100000}}"#;
    let driver = Driver::new(Policy::from_json(policy).unwrap());
    let (caller, url) = ((&driver, CallOptions::new()), "/v1/chat/completions");
    let body = r#"{"model": "m", "input": "seven tokens of some text..."}"#;
    post(caller, (url, String::from(body)), 200).await.unwrap();
    let response = post(caller, (url, Full::<Bytes>::from(body)), 200).await.unwrap();
    let charge: Charge = *response.extensions().get().unwrap();
    assert_eq!(charge.cost(), 7);
    assert!(post(caller, (url, String::from(body)), 200).await.is_none());
    driver.correct_cost(charge, 0);
    assert!(post(caller, (url, String::from(body)), 200).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_the_requests_extensions_and_waits_for_the_service() {
    let busy = service_fn(async |request: Request<()>| {
        sleep(SECOND * 10).await;
        respond(529, request.extensions().get::<&str>().unwrap().to_string())
    });
    // It panics if it is called without `poll_ready`, and never ends if a permit is kept.
    let service = layer(&Driver::default()).layer(ConcurrencyLimit::new(busy, 1));
    let request =
        Request::builder().extension("mine").extension(CallOptions::new().max_attempts(2));
    let (request, started) = (request.body(()).unwrap(), Instant::now());
    for response in join_all([(); 2].map(|()| service.clone().oneshot(request.clone()))).await {
        let response = response.unwrap();
        assert_eq!(response.extensions().get().map(Stop::attempts), Some(2));
        assert_eq!(response.collect().await.unwrap().to_bytes(), "mine");
    }
    assert_eq!(started.elapsed().as_secs(), 40);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_holds_no_permit_and_only_its_deadline_ends_its_wait_for_one() {
    let permits = Arc::new(Semaphore::new(1));
    let busy = service_fn(|_: Request<()>| ready(respond(529, String::new())));
    let limited = GlobalConcurrencyLimitLayer::with_semaphore(Arc::clone(&permits)).layer(busy);
    let driver = driver(patient().rate_limit(1, SECOND * 10));
    post((&driver, CallOptions::new()), ("/", ()), 200).await.unwrap();
    let request = Request::post("/").extension(CallOptions::new().deadline(HOUR)).body(());
    let (call, started) = (layer(&driver).layer(limited).oneshot(request.unwrap()), Instant::now());
    let (result, _kept) = tokio::join!(biased; call, permits.acquire());

    let stop = result.unwrap_err().downcast::<NoResponse>().unwrap().stop;
    assert_eq!((stop.failure(), stop.may_have_run()), (Some(Failure::NotSent), false));
    assert_eq!((stop.status(), started.elapsed().as_secs()), (None, HOUR.as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_long_body_that_is_not_watched_has_time_for_its_length() {
    let hangs = service_fn(|_| pending::<Result<Response<String>, _>>());
    let (request, started) = (Request::post("/").body("x".repeat(100 << 16)), Instant::now());
    layer(&driver(patient())).layer(hangs).oneshot(request.unwrap()).await.unwrap_err();
    assert_eq!(started.elapsed().as_secs(), 100 + 60);
}

/// What the caller gets of a response whose body `make` gives.
async fn received<R: Body<Data = Bytes, Error: Send> + Send + 'static>(
    driver: &Driver,
    status: u16,
    make: impl Fn() -> R + Clone + Send + 'static,
) -> ResponseBody<R> {
    let service = service_fn(move |_| ready(respond(status, make())));
    layer(driver).layer(service).oneshot(Request::new(())).await.unwrap().into_body()
}

#[tokio::test(start_paused = true)]
async fn an_error_body_keeps_its_size() {
    for size in [0, 1, MAX_BODY, MAX_BODY + 1] {
        let body = received(&Driver::default(), 400, move || "x".repeat(size)).await;
        assert_eq!(body.size_hint().exact(), Some(size as u64));
    }
}

#[tokio::test(start_paused = true)]
async fn no_more_is_read_than_a_decision_needs_and_trailers_survive() {
    for (status, kibibytes, read) in [(200, 100, 0), (400, 100, MAX_BODY / 1024), (400, 2, 3)] {
        let taken = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&taken);
        let frames = move || {
            let data = (0..kibibytes).map(|_| Frame::data(vec![b' '; 1024].into()));
            let trailers = HeaderMap::from_iter([(http::header::ETAG, 7.into())]);
            let count = Arc::clone(&count);
            StreamBody::new(stream::iter(data.chain([Frame::trailers(trailers)])).map(move |it| {
                count.fetch_add(1, Ordering::SeqCst);
                Ok::<_, Infallible>(it)
            }))
        };
        let body = received(&Driver::default(), status, frames).await;
        assert_eq!(taken.load(Ordering::SeqCst), read);

        let body = body.collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["etag"], "7");
        assert_eq!(body.to_bytes().len(), kibibytes * 1024);
    }
}

type Drip = ResponseBody<UnsyncBoxBody<Bytes, Infallible>>;

/// A body that makes each read wait for the next of `gaps`, in seconds, for a byte.
async fn drip(driver: &Driver, status: u16, gaps: &'static [u32]) -> Drip {
    let byte = async |&gap: &u32| {
        sleep(SECOND * gap).await;
        Ok(Frame::data(Bytes::from("x")))
    };
    received(driver, status, move || StreamBody::new(stream::iter(gaps).then(byte)).boxed_unsync())
        .await
}

async fn length(body: Drip) -> usize {
    body.collect().await.unwrap().to_bytes().len()
}

#[tokio::test(start_paused = true)]
async fn only_a_waiting_reads_silence_ends_a_body() {
    assert_eq!(length(drip(&driver(patient()), 200, &[59; 200]).await).await, 200);

    let mut body = drip(&driver(patient().set("body_idle_ms", 7000)), 200, &[6, 6, 8]).await;
    for _ in 0..2 {
        body.frame().await.unwrap().unwrap();
        sleep(HOUR).await;
    }
    let started = Instant::now();
    let error = body.frame().await.unwrap().unwrap_err().downcast::<io::Error>().unwrap();
    assert_eq!((error.kind(), started.elapsed().as_secs()), (ErrorKind::TimedOut, 7));
    assert_eq!(error.to_string(), "the body was silent for 7s, redial's body_idle_ms");
}

#[tokio::test(start_paused = true)]
async fn a_429_pauses_the_key_though_the_caller_gives_up_on_its_body() {
    let driver = Driver::default();
    assert!(timeout(SECOND * 3, drip(&driver, 429, &[1000])).await.is_err());
    assert!(driver.usage().paused_for > Some(SECOND * 60));
}

#[tokio::test(start_paused = true)]
async fn a_body_holds_its_slot_while_it_is_being_read() {
    let (driver, started) = (driver(patient().max_in_flight(1)), Instant::now());
    let _unread = drip(&driver, 200, &[1]).await;
    let stream = async |_| {
        length(drip(&driver, 200, &[10; 5]).await).await;
        started.elapsed().as_secs()
    };
    assert_eq!(join_all((0..3).map(stream)).await, [50, 100, 150]);

    let mut dropped = drip(&driver, 200, &[10]).await;
    assert!(timeout(SECOND * 3, dropped.frame()).await.is_err());
    assert_eq!(driver.usage().in_flight, 1);
    drop(dropped);
    assert_eq!(driver.usage().in_flight, 0);

    let mut silent = drip(&driver, 200, &[1000]).await;
    silent.frame().await.unwrap().unwrap_err();
    assert_eq!(driver.usage().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_read_holds_no_slot_and_counts_no_silence() {
    let driver = driver(patient().max_in_flight(1));
    let mut kept = drip(&driver, 200, &[120]).await;
    assert!(timeout(SECOND * 3, kept.frame()).await.is_err());
    timeout(SECOND * 4, drip(&driver, 200, &[])).await.unwrap();
    sleep(SECOND * 100).await;
    assert_eq!(length(kept).await, 1);
}
