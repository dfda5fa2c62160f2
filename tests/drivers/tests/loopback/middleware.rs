//! What only the reqwest driver does, beyond the wire table.

use std::time::Duration;

use futures_util::future::join_all;
use http::Extensions;
use redial::driver::reqwest::{Redial, client_parts, client_with, no_response};
use redial::{CallOptions, Failure, Stop, StopReason};
use redial_mock::Mock;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use serde_json::{Value, json};

use crate::servers::{closed_port, tls_before};
use crate::{SECOND, TIMEOUT, driver, quick};

fn client(
    configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> ClientWithMiddleware {
    client_with(driver(quick()), |builder| configure(builder.no_proxy())).unwrap()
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
async fn reqwests_own_redirects_and_retries_stay_off() {
    let mock = Mock::start();
    let eager = reqwest::retry::for_host("127.0.0.1").classify_fn(|it| it.retryable());
    let client = client(|it| it.redirect(Default::default()).retry(eager));
    // redial follows neither: one is a write that has moved, and the other leads nowhere.
    for (status, to) in [(302, "/run/x"), (307, "")] {
        let url = mock.script("x", json!([moved(status, to), {}]));
        assert_eq!(client.post(url).send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_timeouts_error_says_whose_it_is() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"fault": "hang"}]));
    let short = SECOND / 2;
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
async fn a_requests_timeout_is_for_each_attempt() {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"delay_ms": 60_000, "status": 400}, {}]));
    let response = client(|it| it).get(url).timeout(TIMEOUT).send().await.unwrap();
    assert_eq!((response.status().as_u16(), mock.arrivals("x").len()), (200, 2));
}

#[tokio::test]
async fn a_stalled_handshake_was_not_sent() {
    let unanswered = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", unanswered.local_addr().unwrap());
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

fn moved(status: u16, to: &str) -> Value {
    json!({"status": status, "headers": [["location", to]]})
}

fn redirecting_client() -> ClientWithMiddleware {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    ClientBuilder::new(client).with(Redial::new(driver(quick()))).build()
}

/// The user agent here, and the client's timeout below, are read from the builder's debug form.
#[tokio::test]
async fn another_origin_has_the_clients_resolver_and_only_its_harmless_headers() {
    let (mock, other) = (Mock::start(), Mock::start());
    let target = other.script("x", json!([{"body": "file"}])).replace("127.0.0.1", "files.test");
    let url = mock.script("x", json!([moved(302, &target)]));
    let name = r#"sdk (a "quoted": "note", and \ more)"#;
    let key = [(http::header::AUTHORIZATION, 1234.into())].into_iter().collect();
    let client = client(|it| {
        it.resolve("files.test", ([127, 0, 0, 1], 0).into()).default_headers(key).user_agent(name)
    });

    let response = client.get(url).header("range", "bytes=0-").send().await.unwrap();
    assert_eq!(response.url().as_str(), target);
    assert_eq!(response.text().await.unwrap(), "file");
    assert_eq!(mock.arrivals("x")[0].header("authorization"), Some("1234"));
    let [arrival] = &other.arrivals("x")[..] else { panic!("not one arrival") };
    let headers = ["authorization", "range", "user-agent"].map(|it| arrival.header(it));
    assert_eq!(headers, [None, Some("bytes=0-"), Some(name)]);
}

#[tokio::test]
async fn another_origin_is_trusted_by_the_clients_roots_but_https_never_leads_to_http() {
    let (mock, other) = (Mock::start(), Mock::start());
    let (front, root) = tls_before(&other).await;
    let secure = front + "/run/x";
    other.script("x", json!([moved(302, &mock.script("plain", json!([{}])))]));
    let url = mock.script("x", json!([moved(302, &secure)]));

    let response = client(|it| it.tls_certs_only([root])).get(url).send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.url().as_str()), (302, &*secure));
    assert_eq!(response.extensions().get().map(Stop::reason), Some(StopReason::Rejected));
    assert!(mock.arrivals("plain").is_empty());
}

#[tokio::test]
async fn the_callers_timeout_covers_a_steady_body_and_runs_on_through_redirects() {
    let (mock, other, timeout) =
        (Mock::start(), Mock::start(), TIMEOUT + Duration::from_micros(500_100));
    let steady = json!([{"fill_to": 100_000, "drip": {"bytes": 10, "every_ms": 100}}]);
    let target = other.script("y", steady);
    let url = mock.script("x", json!([moved(303, &target)]));
    let (plain, timed) = (client(|it| it), client(|it| it.timeout(timeout)));
    let requests = [timed.post(target), timed.post(&url), plain.post(&url).timeout(timeout)];
    for response in join_all(requests.map(|request| request.send())).await {
        let error = response.unwrap().bytes().await.unwrap_err();
        assert!(error.is_timeout() && !format!("{error:?}").contains("redial's"), "{error:?}");
    }
}

#[tokio::test]
async fn behind_an_unseen_redirect_no_failure_clears_a_post() {
    let (mock, (closed, _held)) = (Mock::start(), closed_port());
    for target in [closed.replace("http", "ftp"), closed, tls_before(&mock).await.0] {
        let url = mock.script("x", json!([moved(303, &target)]));
        let stop = stop_of(redirecting_client().post(url).send().await);
        assert_eq!((stop.reason(), stop.may_have_run()), (StopReason::OutcomeUnknown, true));
        assert_eq!(mock.arrivals("x").len(), 1, "{target}");
    }
}

#[tokio::test]
async fn behind_an_unseen_redirect_no_response_clears_a_post() {
    let mock = Mock::start();
    let url = mock.script("x", json!([moved(303, "/run/y")]));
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
    let direct = mock.script("y", busy.clone()) + "#part";
    assert_eq!(redirecting_client().post(direct).send().await.unwrap().status(), 200);
    mock.script("y", busy);
    assert_eq!(redirecting_client().get(url).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn any_client_retries_a_refused_get_but_not_a_refused_certificate() {
    let ((closed, _held), (secure, _)) = (closed_port(), tls_before(&Mock::start()).await);
    assert_eq!(stop_of(redirecting_client().get(closed).send().await).attempts(), 3);
    let error = redirecting_client().get(secure).send().await.unwrap_err();
    let end = no_response(&error).unwrap();
    assert_eq!((end.stop.failure(), end.stop.attempts()), (Some(Failure::Permanent), 1));
    assert_eq!(error.to_string(), end.stop.to_string());
    assert!(end.cause::<reqwest::Error>().unwrap().is_connect());
    assert!(matches!(end.cause(), Some(rustls::Error::InvalidCertificate(_))));
}
