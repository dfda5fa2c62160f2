//! The builder makes what JSON makes.

use std::time::Duration;

use redial::{Action, Failure, Policy, RuleBuilder};
use serde_json::json;

use crate::{load, merged, refusal};

#[test]
fn every_method_sets_its_key() {
    let second = Duration::from_secs(1);
    let hint = json!({"header": "x-reset", "format": "seconds"});
    let tokens = json!({"cost": 90, "per_ms": 10});
    let advert = json!({"headers": {"x-left": "remaining"}});
    let retry = || RuleBuilder::new(Action::Retry);
    let built = Policy::builder()
        .extends("http")
        .max_attempts(5)
        .attempt_timeout(second * 2)
        .deadline(second * 30)
        .max_wait(Duration::from_micros(1500))
        .set("backoff.jitter", 1)
        .backoff(second, second * 8)
        .rate_limit(10, second)
        .add_rate_limit(tokens.clone())
        .max_in_flight(4)
        .body_idle(second)
        .learn(None)
        .outage(Some(second))
        .advertised(advert.clone())
        .quota(500, true)
        .breaker(4, second * 9)
        .set("retry_budget", ())
        .rule(retry().status(423).statuses(500..=504).failure(Failure::TimedOut))
        .rule(retry().tag("Slow").header("x-left", 0).body("/a", 1).text("busy").hint(hint.clone()))
        .rule(retry().method("POST").path("/a/*").fallback(second))
        .rule(retry().may_have_run(true).whole_key(true).set("strain", "down"));
    let written = json!({
        "extends": "http", "max_attempts": 5, "attempt_timeout_ms": 2000, "deadline_ms": 30000, "max_wait_ms": 1.5,
        "backoff": {"initial_ms": 1000, "max_ms": 8000, "jitter": 1},
        "rate_limit": [{"requests": 10, "per_ms": 1000}, tokens], "max_in_flight": 4, "body_idle_ms": 1000,
        "learn": null, "outage": {"hold_ms": 1000}, "advertised": [advert],
        "quota": {"per_month": 500, "enforce": true}, "breaker": {"failures": 4, "open_ms": 9000}, "retry_budget": null,
        "rules": [
            {"action": "retry", "status": [423, "500-504"], "failure": ["timed_out"]},
            {"action": "retry", "tag": "Slow", "headers": {"x-left": 0}, "body": {"/a": 1}, "text": "busy", "hints": [hint]},
            {"action": "retry", "method": ["POST"], "path": ["/a/*"], "fallback_ms": 1000},
            {"action": "retry", "may_have_run": true, "whole_key": true, "strain": "down"},
        ],
    });
    assert_eq!(merged(&built.build().unwrap()), merged(&load(&written)));
}

#[test]
fn it_refuses_what_json_refuses_in_the_same_words() {
    let error = Policy::builder().set("backoff.jiter", 1).build().unwrap_err();
    assert_eq!(error.to_string(), refusal(r#"{"backoff": {"jiter": 1}}"#));
    let endless = Policy::builder().deadline(Duration::MAX);
    assert_eq!(endless.build().unwrap_err().key(), Some("deadline_ms"));
    let odd = RuleBuilder::new(Action::Retry).set("headers", 5).header("a", 1);
    assert_eq!(Policy::builder().rule(odd).build().unwrap_err().key(), Some("rules[0].headers"));
}
