//! The model APIs and GitHub's. Their limits last an hour here, so that nothing refills.

use redial_mock::Mock;
use serde_json::{Value, json};

use crate::client::{ask, exchange};

fn models() -> Mock {
    let mock = Mock::start();
    let small = json!({"requests": 3, "tokens": 2000});
    mock.models(json!({"minute_ms": 3_600_000, "models": {"small": small}}));
    mock
}

fn prompt(model: &str, tokens: usize, max_tokens: u64) -> Value {
    let messages = [json!({"role": "user", "content": "word".repeat(tokens)})];
    json!({"model": model, "max_tokens": max_tokens, "messages": messages})
}

#[test]
fn openai_has_two_buckets_for_each_model_and_counts_refusals() {
    let mock = models();
    for (prompt, status, text) in [
        (prompt("small", 1200, 9000), 200, "x-ratelimit-remaining-tokens: 800\r\n"),
        (prompt("small", 1200, 10), 429, r#""type":"tokens""#),
        (prompt("small", 2001, 1), 429, "must be reduced"),
        (prompt("small", 1200, 10), 429, r#""type":"requests""#),
        (prompt("large", 1, 1), 200, "x-ratelimit-reset-requests: 7.2s\r\n"),
    ] {
        let (answered, head, body) = ask(&mock.url(), "POST /v1/chat/completions", prompt);
        let whole = format!("{head}\r\n{body}");
        assert!(answered == status && whole.contains(text), "{text}: {whole}");
    }
    let small = json!({"accepted": 1, "refused": 3, "refused_late": 1, "ms": 0, "ideal_ms": 0});
    assert_eq!(mock.models_report()["small"], small);
}

#[test]
fn anthropic_charges_the_prompt_and_gives_a_hint() {
    let mock = models();
    let (status, head, _) = ask(&mock.url(), "POST /v1/messages", prompt("small", 1200, 9000));
    assert!(status == 200 && head.contains("input-tokens-remaining: 1000\r\n"), "{head}");
    let (status, head, _) = ask(&mock.url(), "POST /v1/messages", prompt("small", 1200, 1));
    assert!(status == 429 && head.contains("retry-after: "), "{head}");
    assert!(head.contains("requests-remaining: 2\r\n"), "{head}");
}

#[test]
fn github_redirects_and_limits_each_resource_apart() {
    let mock = Mock::start();
    let url = mock.url();
    ask(&url, "PUT /github", json!({"core": 3}));
    let location = |line| {
        let head = ask(&url, line, "").1;
        head.lines().find_map(|it| it.strip_prefix("location: ")).unwrap().to_string()
    };
    assert!(location("GET /repos/octo/old").ends_with("/repositories/1"));
    assert!(ask(&url, "GET /repositories/1", "").2.contains("octo/new"));
    let download = location("GET /repos/octo/new/releases/assets/7");
    let other = download.split_once("/download").unwrap().0;
    assert_ne!(other, url);
    assert_eq!(ask(other, "GET /download", "").2, "the file");
    let keyed = exchange(other, "GET /download HTTP/1.1\r\nauthorization: x\r\n\r\n");
    assert!(keyed.starts_with("HTTP/1.1 400"));

    let (status, head, _) = ask(&url, "GET /repos/octo/new", "");
    assert!(status == 403 && head.contains("x-ratelimit-remaining: 0\r\n"), "{head}");
    assert_eq!(ask(&url, "GET /search/issues?q=a", "").0, 200);
}
