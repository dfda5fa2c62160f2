//! Scripts and the APIs. Their limits last an hour here, so that nothing refills.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use redial::expand::ApiError;
use redial_mock::Mock;
use serde_json::{Value, json};

use crate::client::{ask, exchange};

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
fn each_model_has_two_buckets_and_refusals_are_counted() {
    let (mock, small) = (Mock::start(), json!({"requests": 3, "tokens": 2000}));
    mock.models(json!({"minute_ms": 3_600_000, "models": {"gpt": small, "claude": small}}));
    let (openai, anthropic) = ("POST /v1/chat/completions", "POST /v1/messages");
    for (line, model, tokens, status, text) in [
        (openai, "gpt", 1200, 200, "x-ratelimit-remaining-tokens: 800\r\n"),
        (openai, "gpt", 1200, 429, r#""type":"tokens""#),
        (openai, "gpt", 2001, 429, "must be reduced"),
        (openai, "gpt", 1200, 429, r#""type":"requests""#),
        (openai, "other", 1, 200, "x-ratelimit-reset-requests: 7.2s\r\n"),
        (anthropic, "claude", 1200, 200, "input-tokens-remaining: 1000\r\n"),
        (anthropic, "claude", 1200, 429, "retry-after: "),
    ] {
        let prompt = json!({"model": model, "messages": [{"content": "word".repeat(tokens)}]});
        let (answered, head, body) = ask(&mock.url(), line, prompt);
        let whole = format!("{head}\r\n{body}");
        assert!(answered == status && whole.contains(text), "{text}: {whole}");
    }
    let counts = json!({"accepted": 1, "refused": 3, "refused_again": 2});
    assert_eq!(mock.models_report()["gpt"], counts);
}

#[test]
fn github_refuses_a_spent_resource_and_a_credential_at_its_downloads() {
    let mock = Mock::start();
    let url = mock.url();
    ask(&url, "PUT /github", json!({"core": 1}));
    let lines = ["GET /repos/octo/new", "GET /repos/octo/new", "GET /search/issues?q=a"];
    assert_eq!(lines.map(|line| ask(&url, line, "").0), [200, 403, 200]);
    let keyed = exchange(&url, "GET /download HTTP/1.1\r\nauthorization: x\r\n\r\n");
    assert!(keyed.starts_with("HTTP/1.1 400"));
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
