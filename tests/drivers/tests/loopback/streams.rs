//! The timing of a response's body, on tokio's paused clock. Both drivers share the code for it.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use redial::driver::Driver;
use redial::driver::tower::{RedialLayer, ResponseBody};
use redial::{MAX_BODY_WAIT, Policy};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

type Drip = UnsyncBoxBody<Bytes, Infallible>;

fn driver(settings: &str) -> Driver {
    Driver::new(Policy::from_json(format!(r#"{{"extends": "http", {settings}}}"#)).unwrap())
}

/// Calls a service whose body makes each read wait for the next of `gaps`, in seconds, for a byte.
async fn call(driver: &Driver, status: u16, gaps: &[u64]) -> ResponseBody<Drip> {
    let gaps = gaps.to_vec();
    let service = service_fn(move |_: Request<()>| {
        let frames = stream::iter(gaps.clone()).then(async |gap| {
            sleep(Duration::from_secs(gap)).await;
            Ok(Frame::data(Bytes::from("x")))
        });
        let body = StreamBody::new(frames).boxed_unsync();
        std::future::ready(Ok(Response::builder().status(status).body(body).unwrap()))
    });
    let layer = RedialLayer::new(driver.clone(), |never: &Infallible| match *never {});
    layer.layer(service).oneshot(Request::new(())).await.unwrap().into_body()
}

async fn length(body: ResponseBody<Drip>) -> usize {
    body.collect().await.unwrap().to_bytes().len()
}

#[tokio::test(start_paused = true)]
async fn a_steady_stream_lasts_for_hours() {
    let body = call(&Driver::new(Policy::http()), 200, &[59; 200]).await;
    assert_eq!(length(body).await, 200);
}

#[tokio::test(start_paused = true)]
async fn only_a_waiting_reads_silence_ends_a_body() {
    let mut body = call(&driver(r#""body_idle_ms": 7000"#), 200, &[6, 6, 8]).await;
    for _ in 0..2 {
        body.frame().await.unwrap().unwrap();
        sleep(Duration::from_secs(1000)).await;
    }
    let started = Instant::now();
    let error = body.frame().await.unwrap().unwrap_err().downcast::<io::Error>().unwrap();
    assert_eq!((error.kind(), started.elapsed().as_secs()), (ErrorKind::TimedOut, 7));
    assert_eq!(error.to_string(), "the body was silent for 7s, redial's body_idle_ms");
}

#[tokio::test(start_paused = true)]
async fn an_errors_body_has_five_seconds_in_all() {
    let started = Instant::now();
    let body = call(&Driver::new(Policy::http()), 400, &[2; 30]).await;
    assert_eq!(started.elapsed().as_secs(), MAX_BODY_WAIT.as_secs());
    assert_eq!(length(body).await, 30);
}

#[tokio::test(start_paused = true)]
async fn a_body_holds_its_slot_while_it_is_being_read() {
    let (driver, started) = (driver(r#""max_in_flight": 1"#), Instant::now());
    let stream = async || {
        length(call(&driver, 200, &[10; 5]).await).await;
        started.elapsed().as_secs()
    };
    let mut ends: [u64; 3] = tokio::join!(stream(), stream(), stream()).into();
    ends.sort_unstable();
    assert_eq!(ends, [50, 100, 150]);
    assert_eq!(driver.usage().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_dropped_or_fails_frees_its_slot() {
    let driver = driver(r#""max_in_flight": 1"#);
    let mut dropped = call(&driver, 200, &[10; 5]).await;
    assert!(tokio::time::timeout(Duration::from_secs(3), dropped.frame()).await.is_err());
    assert_eq!(driver.usage().in_flight, 1);
    drop(dropped);
    assert_eq!(driver.usage().in_flight, 0);

    let mut silent = call(&driver, 200, &[1000]).await;
    silent.frame().await.unwrap().unwrap_err();
    assert_eq!(driver.usage().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_read_holds_no_slot_and_counts_no_silence() {
    let driver = driver(r#""max_in_flight": 1"#);
    let mut kept = call(&driver, 200, &[120]).await;
    assert!(tokio::time::timeout(Duration::from_secs(3), kept.frame()).await.is_err());
    let cancelled = Instant::now();
    call(&driver, 200, &[]).await;
    assert!(cancelled.elapsed().as_secs() <= 3, "{:?}", cancelled.elapsed());

    sleep(Duration::from_secs(100)).await;
    assert_eq!(length(kept).await, 1);
}
