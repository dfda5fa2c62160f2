use redial::driver::Driver;
use redial::expand::ErrorKind;
use redial::{Stop, StopReason};
use redial_mock::{API_KEY, Mock};
use serde_json::json;

use crate::sdk::{Error, Expand};

fn client(mock: &Mock, key: &str) -> Expand {
    Expand::new(&mock.url(), key, Driver::default()).unwrap()
}

#[tokio::test]
async fn a_busy_fetch_is_retried() {
    let (mock, url) = (Mock::start(), "https://example.com/busy-once");
    assert_eq!(client(&mock, API_KEY).fetch(url).await.unwrap().url, url);
    assert_eq!(mock.arrivals("v1").len(), 2);
}

#[tokio::test]
async fn a_capture_timeout_is_typed_and_sent_once() {
    let mock = Mock::start();
    let result = client(&mock, API_KEY).fetch("https://example.com/slow").await;
    let Err(Error::Api { stop, error }) = result else { panic!("{result:?}") };
    assert!(matches!(error.kind(), ErrorKind::FetchCaptureTimeout { .. }));
    assert_eq!((stop.reason(), mock.arrivals("v1").len()), (StopReason::OutcomeUnknown, 1));
}

#[tokio::test]
async fn a_reset_stops_a_fetch_but_not_a_read() {
    let mock = Mock::start();
    let reset = json!({"drop": true});
    mock.script("v1", json!([reset, reset, {"body": r#"{"requests": 7}"#}]));
    let expand = client(&mock, API_KEY);

    let error = expand.fetch("https://example.com/").await.unwrap_err();
    assert_eq!(error.stop().map(Stop::reason), Some(StopReason::OutcomeUnknown));
    assert_eq!(expand.usage().await.unwrap().requests, 7);
    assert_eq!(mock.arrivals("v1").len(), 3);
}

#[tokio::test]
async fn a_wrong_key_is_typed_and_not_printed() {
    let mock = Mock::start();
    let result = client(&mock, "s3cret").usage().await;
    assert!(!format!("{result:?}").contains("s3cret"));
    let Err(Error::Api { error, .. }) = result else { panic!("{result:?}") };
    assert!(matches!(error.kind(), ErrorKind::AuthFailed { .. }));
}
