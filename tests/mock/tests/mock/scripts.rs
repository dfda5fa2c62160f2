//! Scripts and the Expand API.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use redial::expand::{ApiError, ErrorKind};
use redial_mock::Mock;
use serde_json::{Value, json};

use crate::client::{ask, exchange, open};

#[test]
fn steps_play_in_turn_on_one_connection_and_the_last_repeats() {
    let mock = Mock::start();
    mock.script("a", json!([{"status": 503, "headers": [["a", "b"]]}, {"body": "x", "pad_to": 3}]));
    let requests = "GET /run/a?q HTTP/1.1\r\n\r\nHEAD /run/a HTTP/1.1\r\n\r\n\
        POST /run/a HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n\
        2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n";
    assert_eq!(
        exchange(&mock.url(), requests),
        "HTTP/1.1 503 \r\na: b\r\ncontent-length: 0\r\n\r\n\
         HTTP/1.1 200 \r\ncontent-length: 3\r\n\r\n\
         HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 \r\ncontent-length: 3\r\n\r\nx  "
    );
    let arrivals = mock.arrivals("a");
    assert!(arrivals.iter().all(|arrival| arrival.connection == 1));
    assert_eq!((&*arrivals[2].method, &*arrivals[2].body), ("POST", "hello"));
}

#[test]
fn the_command_is_driven_over_http_and_exits_when_its_input_closes() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_redial-mock"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut url = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();

    assert_eq!(ask(&url, "GET /count/a", "").0, 404);
    let (status, _, cause) = ask(&url, "PUT /script/a", json!([{"stauts": 1}]));
    assert!(status == 400 && cause.contains("stauts"), "{cause}");
    ask(&url, "PUT /script/a", json!([{"status": 201}]));
    ask(&url, "PUT /limit/a", json!({"requests": 1, "per_ms": 3_600_000}));
    assert_eq!(ask(&url, "POST /run/a", "hi").0, 201);
    let (_, head, body) = ask(&url, "POST /run/a", "");
    assert!(head.contains("retry-after: 3") && body.contains("per minute"), "{head}{body}");

    assert_eq!(ask(&url, "GET /count/a", "").2, "2");
    let arrivals: Value = serde_json::from_str(&ask(&url, "GET /arrivals/a", "").2).unwrap();
    assert_eq!((&arrivals[0]["body"], &arrivals[1]["status"]), (&json!("hi"), &json!(429)));
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_malformed_request_gets_400_and_is_no_arrival() {
    let mock = Mock::start();
    mock.script("a", json!([]));
    for header in ["no colon", "content-length: x", "content-length: 99999999999"] {
        let answer = exchange(&mock.url(), &format!("POST /run/a HTTP/1.1\r\n{header}\r\n\r\n"));
        assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
    }
    assert!(mock.arrivals("a").is_empty());
}

#[test]
fn it_holds_a_thousand_connections_and_closes_them_when_dropped() {
    let mock = Mock::start();
    mock.script("a", json!([{"body": "never", "stall_after": 0}]));
    let streams: Vec<_> =
        (0..1_000).map(|_| open(&mock.url(), "GET /run/a HTTP/1.1\r\n\r\n")).collect();
    let head = "HTTP/1.1 200 \r\ncontent-length: 5\r\n\r\n";
    for mut stream in &streams {
        stream.read_exact(&mut vec![0; head.len()]).unwrap();
    }
    assert_eq!(mock.arrivals("a").len(), 1_000);
    drop(mock);
    for stream in streams {
        assert_eq!(std::io::read_to_string(stream).unwrap(), "");
    }
}

#[test]
fn the_fetched_url_chooses_the_answer() {
    let mock = Mock::start();
    let fetch = |page: &str| {
        ask(&mock.url(), "POST /v1/fetch", json!({"url": format!("https://example.com/{page}")}))
    };
    for (page, status, tag) in [
        ("busy", 529, Some("FetchCapacityTimeout")),
        ("slow", 504, Some("FetchCaptureTimeout")),
        ("throttled", 429, None),
        ("blocked", 403, Some("FetchBlocked")),
        ("huge", 413, Some("FetchPageTooLarge")),
        ("broken", 500, Some("InternalError")),
        ("unreachable", 502, Some("FetchNavigationFailed")),
        ("unavailable", 503, Some("ServiceUnavailable")),
    ] {
        let (found, head, body) = fetch(&format!("{page}-once"));
        assert_eq!((found, ApiError::new(found, body.as_bytes()).tag()), (status, tag));
        assert_eq!(head.contains("retry-after: 1\r\n"), matches!(status, 429 | 529), "{head}");
        assert_eq!(fetch(&format!("{page}-once")).0, 200);
    }
    let statuses = ["huge", "huge", "huge-once?another", ""].map(|page| fetch(page).0);
    assert_eq!(statuses, [413, 413, 413, 200]);
    assert_eq!([(); 2].map(|()| ask(&mock.url(), "GET /v1/usage", "").0), [502, 200]);
}

#[test]
fn the_api_checks_the_key_and_the_url() {
    let mock = Mock::start();
    let keyless = exchange(&mock.url(), "POST /v1/fetch HTTP/1.1\r\n\r\n");
    assert!(keyless.starts_with("HTTP/1.1 401") && keyless.contains("InvalidApiKey"), "{keyless}");
    for request in ["", "{}", r#"{"url": 7}"#, r#"{"url": "ftp://example.com"}"#] {
        let (status, _, body) = ask(&mock.url(), "POST /v1/fetch", request);
        let error = ApiError::new(status, body.as_bytes());
        let ErrorKind::HttpApiDecodeError { issues, .. } = error.kind() else { panic!("{error}") };
        assert_eq!((status, issues.len()), (400, 1));
    }
}
