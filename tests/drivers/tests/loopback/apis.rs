//! Crowds under the model APIs' limits, which redial learns from each request and reply.

use futures_util::future::join_all;
use redial::driver::Driver;
use redial::{Charge, Policy, Stop};
use redial_mock::Mock;
use serde_json::{Value, json};

use crate::reqwest_on;

/// Makes 500 calls at once through an untuned client, to each model in turn, and returns the
/// mock's report once all have succeeded, with few refusals for the first model.
async fn crowd(policy: Policy, path: &str, settings: Value, models: &[&str]) -> Value {
    let (mock, client) = (Mock::start(), reqwest_on(Driver::new(policy)));
    mock.models(settings);
    let call = async |number: usize| {
        let words = if number % 10 == 9 { 1600 } else { 20 + number % 7 * 20 };
        let text = format!("{number} {}", "word ".repeat(words));
        let model = models[number / 10 % models.len()];
        let body = json!({"model": model, "max_tokens": 20, "messages": [{"content": text}]});
        let response = client.post(mock.url() + path).body(body.to_string()).send().await.unwrap();
        assert_eq!(response.extensions().get::<Stop>(), None);
        assert!(response.extensions().get::<Charge>().is_some());
        response.bytes().await.unwrap();
    };
    join_all((0..500).map(call)).await;
    let report = mock.models_report();
    let count = |name| report[models[0]][name].as_u64().unwrap();
    assert!(count("refused_late") * 50 < count("accepted"), "{report}");
    report
}

#[tokio::test]
async fn a_mixed_crowd_finishes_under_openais_buckets() {
    let settings = json!({"minute_ms": 6000, "work_ms": 50});
    crowd(Policy::openai(), "/v1/chat/completions", settings, &["m"]).await;
}

#[tokio::test]
async fn a_mixed_crowd_finishes_under_anthropics_buckets() {
    let settings = json!({"minute_ms": 6000, "work_ms": 50});
    crowd(Policy::anthropic(), "/v1/messages", settings, &["m"]).await;
}

#[tokio::test]
async fn a_limited_model_holds_up_no_other() {
    let roomy = json!({"requests": 100_000, "tokens": 100_000_000});
    let settings = json!({"minute_ms": 12_000, "work_ms": 50, "models": {"roomy": roomy}});
    let report =
        crowd(Policy::openai(), "/v1/chat/completions", settings, &["tight", "roomy"]).await;
    assert_eq!(report["roomy"]["refused"], 0);
    assert!(report["roomy"]["ms"].as_u64() < report["tight"]["ideal_ms"].as_u64(), "{report}");
}
