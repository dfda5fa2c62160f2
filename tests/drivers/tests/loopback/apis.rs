//! Crowds under the model APIs' limits, which redial learns from each request and reply.

use futures_util::future::join_all;
use redial::driver::Driver;
use redial::{Charge, Policy, Stop};
use redial_mock::Mock;
use reqwest_middleware::ClientWithMiddleware;
use serde_json::json;

use crate::{SECOND, reqwest_on};

/// Makes 500 calls at once, and returns when all have succeeded.
async fn crowd(client: &ClientWithMiddleware, url: &str, model: &str) {
    let call = async |number: usize| {
        let words = if number % 10 == 9 { 1600 } else { 20 + number % 7 * 20 };
        let text = format!("{number} {}", "word ".repeat(words));
        let body = json!({"model": model, "max_tokens": 20, "messages": [{"content": text}]});
        let response = client.post(url).body(body.to_string()).send().await.unwrap();
        assert_eq!(response.extensions().get::<Stop>(), None);
        assert!(response.extensions().get::<Charge>().is_some());
        response.bytes().await.unwrap();
    };
    join_all((0..500).map(call)).await;
}

async fn finishes_with_few_refusals(policy: Policy, path: &str) {
    let (mock, client) = (Mock::start(), reqwest_on(Driver::new(policy)));
    mock.models(json!({"minute_ms": 6000, "work_ms": 50}));
    crowd(&client, &(mock.url() + path), "m").await;
    let report = mock.models_report();
    assert!(report["m"]["refused_again"].as_u64().unwrap() < 10, "{report}");
}

#[tokio::test]
async fn a_mixed_crowd_finishes_under_openais_buckets() {
    finishes_with_few_refusals(Policy::openai(), "/v1/chat/completions").await;
}

#[tokio::test]
async fn a_mixed_crowd_finishes_under_anthropics_buckets() {
    finishes_with_few_refusals(Policy::anthropic(), "/v1/messages").await;
}

#[tokio::test]
async fn a_limited_model_holds_up_no_other() {
    let (mock, driver) = (Mock::start(), Driver::new(Policy::openai()));
    mock.models(json!({"models": {"roomy": {"requests": 100_000, "tokens": 100_000_000}}}));
    let (client, url) = (reqwest_on(driver.clone()), mock.url() + "/v1/chat/completions");
    let roomy = async {
        while driver.usage().waiting < 100 {
            tokio::time::sleep(SECOND / 100).await;
        }
        crowd(&client, &url, "roomy").await;
    };
    // The limited model's crowd needs minutes.
    tokio::select! {
        () = crowd(&client, &url, "tight") => panic!("the other model waited for this one"),
        () = roomy => assert_eq!(mock.models_report()["roomy"]["refused"], 0),
    }
}
