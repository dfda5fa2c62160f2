//! What only the reqwest driver does.

use std::time::Duration;

use http::Extensions;
use redial::driver::reqwest::{client_parts, client_with, no_response};
use redial::{CallOptions, Failure, Stop, StopReason};
use redial_mock::Mock;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use serde_json::json;

use crate::client::{FOREVER, driver, quick};
use crate::servers::{ClosedPort, Server};

pub fn client(
    configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> ClientWithMiddleware {
    client_with(driver(quick()), |builder| configure(builder.no_proxy())).unwrap()
}

#[track_caller]
pub fn stop_of(result: Result<Response, Error>) -> Stop {
    no_response(&result.unwrap_err()).unwrap().stop.clone()
}

#[tokio::test]
async fn a_response_keeps_all_its_parts() {
    let mock = Mock::start();
    for status in [200, 400] {
        let url = mock.script("x", json!([{"status": status, "body": "hello"}])) + "?page=2";
        let response = client(|it| it).get(&url).send().await.unwrap();
        assert_eq!(response.url().as_str(), url);
        assert_eq!(response.version(), http::Version::HTTP_11);
        assert_eq!(format!("http://{}", response.remote_addr().unwrap()), mock.url());
        assert_eq!(response.content_length(), Some(5));
        assert_eq!(response.text().await.unwrap(), "hello");
    }
}

#[tokio::test]
async fn reqwests_own_error_is_reachable() {
    let port = ClosedPort::new();
    let error = client(|it| it).post(port.url()).send().await.unwrap_err();
    let end = no_response(&error).unwrap();
    assert!(end.cause::<reqwest::Error>().unwrap().is_connect());
    assert_eq!(error.to_string(), end.stop.to_string());
}

#[tokio::test]
async fn own_settings_apply_but_leave_reqwests_redirects_and_retries_off() {
    let mock = Mock::start();
    let moved = json!({"status": 302, "headers": [["location", "/run/x"]]});
    let url = mock.script("x", json!([moved, {}]));
    let eager = reqwest::retry::for_host("127.0.0.1").classify_fn(|it| it.retryable());
    let client = client(|it| it.user_agent("mine").redirect(Default::default()).retry(eager));
    assert_eq!(client.post(url).send().await.unwrap().status(), 302);
    let [arrival] = &mock.arrivals("x")[..] else { panic!("not one arrival") };
    assert_eq!(arrival.header("user-agent"), Some("mine"));
}

#[tokio::test]
async fn a_timeouts_error_says_whose_it_is() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"fault": "hang"}]));
    let short = Duration::from_millis(500);
    for (request, whose) in [
        (client(|it| it.timeout(short)).post(&url), "the HTTP client's own"),
        (client(|it| it).post(&url).timeout(short), "the HTTP client's own"),
        (
            client(|it| it).post(&url).with_extension(CallOptions::new().attempt_timeout(short)),
            "redial's",
        ),
    ] {
        let error = request.send().await.unwrap_err();
        assert_eq!(no_response(&error).unwrap().stop.failure(), Some(Failure::TimedOut));
        assert!(error.to_string().contains(&format!("the timeout was {whose}")), "{error}");
    }
}

#[tokio::test]
async fn the_clients_timeout_covers_a_steady_body() {
    let mock = Mock::start();
    let steady = json!({"fill_to": 100_000, "drip": {"bytes": 10, "every_ms": 100}});
    let client = client(|it| it.timeout(Duration::from_secs(3)));
    let response = client.get(mock.script("x", json!([steady]))).send().await.unwrap();
    let error = response.bytes().await.unwrap_err();
    assert!(error.is_timeout() && !format!("{error:?}").contains("redial's"), "{error:?}");
}

#[tokio::test]
async fn a_requests_timeout_is_for_each_attempt() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"delay_ms": 60_000, "status": 400}, {}]));
    let response = client(|it| it).get(url).timeout(Duration::from_secs(2)).send().await.unwrap();
    assert_eq!((response.status().as_u16(), mock.arrivals("x").len()), (200, 2));
}

#[tokio::test]
async fn a_stalled_handshake_was_not_sent() {
    let server = Server::start(|stream| async move {
        tokio::time::sleep(FOREVER).await;
        drop(stream);
    });
    let url = format!("https://{}/", server.await.address);
    let client = client(|it| it);
    tokio::time::pause();
    let started = tokio::time::Instant::now();
    let stop = stop_of(client.post(url).send().await);
    assert_eq!((stop.failure(), stop.attempts()), (Some(Failure::NotSent), 3));
    assert_eq!(started.elapsed().as_secs(), 30);
}

/// Counts its runs in the extensions, and fails the third.
struct Counter;

#[async_trait::async_trait]
impl Middleware for Counter {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let runs = extensions.get_or_insert(0_u32);
        *runs += 1;
        match runs {
            3 => Err(Error::middleware(std::fmt::Error)),
            _ => next.run(request, extensions).await,
        }
    }
}

#[tokio::test]
async fn later_middleware_runs_for_each_attempt_and_shares_the_extensions() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 408}, {"status": 408}, {}]));
    let (client, redial) = client_parts(driver(quick()), |it| it.no_proxy()).unwrap();
    let client = ClientBuilder::new(client).with(redial).with(Counter).build();
    let request = || client.post(&url).build().unwrap();

    let mut extensions = Extensions::new();
    let error = client.execute_with_extensions(request(), &mut extensions).await.unwrap_err();
    assert!(no_response(&error).unwrap().cause::<std::fmt::Error>().is_some());
    assert_eq!(extensions.get(), Some(&3_u32));
    assert_eq!(extensions.get().map(Stop::reason), Some(StopReason::OutcomeUnknown));

    client.execute_with_extensions(request(), &mut extensions).await.unwrap();
    assert!(extensions.get::<Stop>().is_none());
}
