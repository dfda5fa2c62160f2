//! What only the reqwest driver does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::Extensions;
use redial::driver::reqwest::{Redial, client_parts, client_with, no_response};
use redial::{Failure, Stop, StopReason};
use redial_mock::Mock;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use serde_json::json;

use crate::client::{FOREVER, driver, quick};
use crate::servers::{ClosedPort, Server};

fn client(
    configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> ClientWithMiddleware {
    client_with(driver(quick()), |builder| configure(builder.no_proxy())).unwrap()
}

fn redirecting_client() -> ClientWithMiddleware {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    ClientBuilder::new(client).with(Redial::new(driver(quick()))).build()
}

#[track_caller]
fn stop_of(result: Result<Response, Error>) -> Stop {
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
async fn a_bad_url_is_rejected() {
    let port = ClosedPort::new();
    let stop = stop_of(client(|it| it).get(port.url().replace("http", "ftp")).send().await);
    assert_eq!((stop.reason(), stop.attempts()), (StopReason::Rejected, 1));
}

#[tokio::test]
async fn own_settings_apply_but_leave_redirects_and_retries_off() {
    let mock = Mock::start();
    let moved = json!({"status": 302, "headers": [["location", "/run/x"]]});
    let url = mock.script("x", json!([moved, {}]));
    let eager = reqwest::retry::for_host("127.0.0.1").classify_fn(|it| it.retryable());
    let client = client(|it| it.user_agent("mine").redirect(Default::default()).retry(eager));
    assert_eq!(client.get(url).send().await.unwrap().status(), 302);
    let [arrival] = &mock.arrivals("x")[..] else { panic!("not one arrival") };
    assert_eq!(arrival.header("user-agent"), Some("mine"));
}

#[tokio::test]
async fn behind_a_redirect_no_failure_clears_a_post() {
    let (mock, port, tls) = (Mock::start(), ClosedPort::new(), Server::self_signed().await);
    let bad_scheme = port.url().replace("http", "ftp");
    for target in [port.url(), format!("https://{}/", tls.address), bad_scheme] {
        let url = mock.script("x", json!([{"status": 303, "headers": [["location", target]]}]));
        let stop = stop_of(redirecting_client().post(url).send().await);
        assert_eq!((stop.reason(), stop.may_have_run()), (StopReason::OutcomeUnknown, true));
        assert_eq!(mock.arrivals("x").len(), 1, "{target}");
    }
}

#[tokio::test]
async fn any_client_retries_a_refused_get_but_not_a_refused_certificate() {
    let (port, tls) = (ClosedPort::new(), Server::self_signed().await);
    assert_eq!(stop_of(redirecting_client().get(port.url()).send().await).attempts(), 3);
    let stop = stop_of(redirecting_client().get(format!("https://{}/", tls.address)).send().await);
    assert_eq!((stop.reason(), tls.connections()), (StopReason::Rejected, 1));
}

#[tokio::test]
async fn the_clients_timeout_does_not_cut_a_slow_reply() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"delay_ms": 200}]));
    let client = client(|it| it.timeout(Duration::from_millis(1)));
    assert_eq!(client.post(url).send().await.unwrap().status(), 200);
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
    let server = Server::start(|stream, _| async move {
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

/// Sends a POST over HTTP/2 to a server that treats its first connection as `fate` says. Returns
/// whether it succeeded, and how many requests the server took.
async fn post_over_http2(fate: &'static str) -> (bool, usize) {
    let taken = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&taken);
    let server = Server::start(move |stream, number| {
        let count = Arc::clone(&count);
        async move {
            let mut connection = h2::server::handshake(stream).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                let first = (number, respond.stream_id().as_u32()) == (1, 1);
                if first && fate == "refuse" {
                    respond.send_reset(h2::Reason::REFUSED_STREAM);
                    continue;
                }
                count.fetch_add(1, Ordering::SeqCst);
                match fate {
                    "go away after" if first => connection.abrupt_shutdown(h2::Reason::NO_ERROR),
                    "reset" if first => respond.send_reset(h2::Reason::PROTOCOL_ERROR),
                    _ => drop(respond.send_response(http::Response::new(()), true)),
                }
            }
        }
    });
    let url = format!("http://{}/", server.await.address);
    let result = client(|it| it.http2_prior_knowledge()).post(url).send().await;
    (result.is_ok(), taken.load(Ordering::SeqCst))
}

#[tokio::test]
async fn over_http2_only_a_refused_post_is_sent_again() {
    assert_eq!(post_over_http2("refuse").await, (true, 1));
    assert_eq!(post_over_http2("go away after").await, (false, 1));
    assert_eq!(post_over_http2("reset").await, (false, 1));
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

#[tokio::test]
async fn behind_a_redirect_no_response_clears_a_post() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"status": 303, "headers": [["location", "/run/y"]]}]));
    for status in [529, 404] {
        mock.script("y", json!([{"status": status, "headers": [["retry-after", "0"]]}, {}]));
        let response = redirecting_client().post(&url).send().await.unwrap();
        let stop: &Stop = response.extensions().get().unwrap();
        assert_eq!((stop.reason(), stop.attempts()), (StopReason::OutcomeUnknown, 1));
        assert_eq!(response.status(), status);
    }
    assert_eq!(mock.arrivals("x").len(), 2);

    // With no redirect, or for a GET, the reply means what it says.
    let busy = json!([{"status": 529, "headers": [["retry-after", "0"]]}, {}]);
    let direct = mock.script("y", busy.clone());
    assert_eq!(redirecting_client().post(direct).send().await.unwrap().status(), 200);
    mock.script("y", busy);
    assert_eq!(redirecting_client().get(url).send().await.unwrap().status(), 200);
}
