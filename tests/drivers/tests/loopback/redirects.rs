//! The reqwest driver's redirects, beyond the table of wire cases.

use std::time::Duration;

use redial::driver::reqwest::{Redial, no_response};
use redial::{Failure, Stop, StopReason};
use redial_mock::Mock;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use serde_json::{Value, json};

use crate::client::{driver, quick};
use crate::middleware::{client, stop_of};
use crate::servers::{ClosedPort, Server};

fn moved(status: u16, to: &str) -> Value {
    json!({"status": status, "headers": [["location", to]]})
}

fn redirecting_client() -> ClientWithMiddleware {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    ClientBuilder::new(client).with(Redial::new(driver(quick()))).build()
}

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
    let (front, root) = Server::tls_before(&other).await;
    let secure = format!("https://{}/run/x", front.address);
    other.script("x", json!([moved(302, &mock.script("plain", json!([{}])))]));
    let url = mock.script("x", json!([moved(302, &secure)]));

    let response = client(|it| it.tls_certs_only([root])).get(url).send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.url().as_str()), (302, &*secure));
    assert_eq!(response.extensions().get().map(Stop::reason), Some(StopReason::Rejected));
    assert!(mock.arrivals("plain").is_empty());
}

#[tokio::test]
async fn the_callers_timeout_runs_on_through_its_redirects() {
    let mock = Mock::start();
    let other = Mock::start();
    let steady = json!([{"fill_to": 100_000, "drip": {"bytes": 10, "every_ms": 100}}]);
    let url = mock.script("x", json!([moved(303, &other.script("y", steady))]));
    let timeout = Duration::from_micros(2_500_100);
    let requests =
        [client(|it| it).post(&url).timeout(timeout), client(|it| it.timeout(timeout)).post(&url)];
    for request in requests {
        assert!(request.send().await.unwrap().bytes().await.unwrap_err().is_timeout());
    }
}

#[tokio::test]
async fn behind_an_unseen_redirect_no_failure_clears_a_post() {
    let (mock, port) = (Mock::start(), ClosedPort::new());
    let (tls, _) = Server::tls_before(&mock).await;
    let bad_scheme = port.url().replace("http", "ftp");
    for target in [port.url(), format!("https://{}/", tls.address), bad_scheme] {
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
    let (port, (tls, _)) = (ClosedPort::new(), Server::tls_before(&Mock::start()).await);
    assert_eq!(stop_of(redirecting_client().get(port.url()).send().await).attempts(), 3);
    let error = redirecting_client().get(format!("https://{}/", tls.address)).send().await;
    let error = error.unwrap_err();
    let end = no_response(&error).unwrap();
    assert_eq!((end.stop.failure(), tls.connections()), (Some(Failure::Permanent), 1));
    assert!(matches!(end.cause(), Some(rustls::Error::InvalidCertificate(_))));
}
