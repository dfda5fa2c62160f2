//! What the drivers tell the core of a request: its scope, its cost and its key.

use std::time::Duration;

use http::Request;
use http_body_util::{Either, Full};
use redial::driver::Driver;
use redial::{CallOptions, Charge, Policy, StopReason};
use redial_mock::Mock;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::client::{Client, Payload, Stack, read, request, stop_of, with};

on_both_drivers!(
    a_refusal_holds_only_its_own_origin,
    a_refusal_holds_only_its_own_key_on_one_pool,
    a_cost_can_be_corrected_from_the_response,
);

fn refusal() -> Value {
    json!({"status": 429, "headers": [["retry-after", "100"]]})
}

/// A call that stops, rather than wait.
fn hurried() -> CallOptions {
    CallOptions::new().deadline(Duration::from_secs(50)).max_queue(Duration::ZERO)
}

/// Is refused until redial holds a call back. One refusal is not evidence enough for that.
async fn provoke_a_hold(client: &Client, options: CallOptions, url: &str) {
    for _ in 0..10 {
        match client.send(with(options, request("GET", url))).await {
            Ok(answer) => assert_eq!(stop_of(&answer).reason(), StopReason::Deadline),
            Err(end) => return assert_eq!(end.stop.attempts(), 0),
        }
        tokio::task::yield_now().await; // lets the connection return to the pool
    }
    panic!("ten refusals held no call");
}

async fn a_refusal_holds_only_its_own_origin(stack: Stack) {
    let (mock, other) = (Mock::start(), Mock::start());
    let client = stack.client(Driver::new(Policy::http()));
    provoke_a_hold(&client, hurried(), &mock.script("x", json!([refusal()]))).await;
    let elsewhere = with(hurried(), request("GET", &other.script("x", json!([{}]))));
    assert_eq!(client.send(elsewhere).await.unwrap().status(), 200);
}

async fn a_refusal_holds_only_its_own_key_on_one_pool(stack: Stack) {
    let (mock, driver) = (Mock::start(), Driver::new(Policy::http()));
    let (url, client) = (mock.script("x", json!([refusal()])), stack.client(driver.clone()));
    provoke_a_hold(&client, hurried().key("a"), &url).await;
    mock.script("x", json!([{}]));
    let answer = client.send(with(hurried().key("b"), request("GET", &url))).await;
    assert_eq!((answer.unwrap().status().as_u16(), mock.arrivals("x")[0].connection), (200, 1));

    let is_held = |tenant| driver.key(tenant).usage().held_by.is_some();
    assert_eq!((is_held("a"), is_held("b")), (true, false));
}

async fn a_cost_can_be_corrected_from_the_response(stack: Stack) {
    let policy = r#"{"extends": "http", "rate_limit": {"cost": 100, "per_ms": 100000}}"#;
    let (mock, driver) = (Mock::start(), Driver::new(Policy::from_json(policy).unwrap()));
    let (url, client) = (mock.script("x", json!([{}])), stack.client(driver.clone()));
    let post = || client.send(with(hurried().cost(80), request("POST", &url)));

    let charge: Charge = *post().await.unwrap().extensions().get().unwrap();
    assert_eq!(post().await.unwrap_err().stop.attempts(), 0);
    driver.correct_cost(charge, 20);
    assert_eq!(post().await.unwrap().status(), 200);
}

#[tokio::test]
async fn the_layer_reads_a_body_that_is_in_memory() {
    use redial::driver::tower::RedialLayer;
    use tower::{Layer, ServiceExt, service_fn};

    async fn cost_of<B: Clone + Send + 'static>(body: B) -> u64 {
        let answer = |_| std::future::ready(Ok(http::Response::new(String::new())));
        let sort = |never: &std::convert::Infallible| match *never {};
        let service =
            RedialLayer::new(Driver::new(Policy::openai()), sort).layer(service_fn(answer));
        let request = Request::post("/v1/chat/completions").body(body).unwrap();
        service.oneshot(request).await.unwrap().extensions().get().map_or(0, Charge::cost)
    }
    let body = r#"{"model": "m", "input": "seven tokens of some text..."}"#;
    assert_eq!(cost_of(String::from(body)).await, 7);
    assert_eq!(cost_of(Full::<bytes::Bytes>::from(body)).await, 7);
}

/// One call in ten is large.
fn chat(url: &str, model: &str, number: usize) -> Request<Payload> {
    let words = if number % 10 == 9 { 1600 } else { 20 + number % 7 * 20 };
    let messages =
        json!([{"role": "user", "content": format!("{number} {}", "word ".repeat(words))}]);
    let body = json!({"model": model, "max_tokens": 20, "messages": messages}).to_string();
    Request::post(url).body(Either::Left(body.into())).unwrap()
}

/// Makes 500 calls at once through an untuned client, to each model in turn, and returns the
/// mock's report once all have succeeded.
async fn crowd(policy: Policy, path: &str, settings: Value, models: &[&str]) -> Value {
    let mock = Mock::start();
    mock.models(settings);
    let (url, client) = (mock.url() + path, Stack::Reqwest.client(Driver::new(policy)));
    let mut calls = JoinSet::new();
    for number in 0..500 {
        let (client, request) =
            (client.clone(), chat(&url, models[number / 10 % models.len()], number));
        calls.spawn(async move {
            let answer = client.send(request).await.unwrap();
            assert_eq!(answer.status(), 200, "{}", stop_of(&answer));
            read(answer).await
        });
    }
    calls.join_all().await;
    let report = mock.models_report();
    println!("{report}");
    report
}

#[track_caller]
fn assert_few_refusals(model: &Value) {
    assert!(model["refused_late"].as_u64().unwrap() * 50 < model["accepted"].as_u64().unwrap());
}

#[tokio::test]
async fn a_mixed_crowd_finishes_under_openais_buckets() {
    let settings = json!({"minute_ms": 6000, "work_ms": 50});
    assert_few_refusals(
        &crowd(Policy::openai(), "/v1/chat/completions", settings, &["m"]).await["m"],
    );
}

#[tokio::test]
async fn a_mixed_crowd_finishes_under_anthropics_buckets() {
    let settings = json!({"minute_ms": 6000, "work_ms": 50});
    assert_few_refusals(&crowd(Policy::anthropic(), "/v1/messages", settings, &["m"]).await["m"]);
}

#[tokio::test]
async fn a_limited_model_holds_up_no_other() {
    let roomy = json!({"requests": 100_000, "tokens": 100_000_000});
    let settings = json!({"minute_ms": 12_000, "work_ms": 50, "models": {"roomy": roomy}});
    let report =
        crowd(Policy::openai(), "/v1/chat/completions", settings, &["tight", "roomy"]).await;
    assert_few_refusals(&report["tight"]);
    assert_eq!(report["roomy"]["refused"], 0);
    assert!(
        report["roomy"]["ms"].as_f64().unwrap() < report["tight"]["ideal_ms"].as_f64().unwrap()
    );
}
