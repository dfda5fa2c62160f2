//! The builder makes what JSON makes.

use std::time::Duration;

use redial::{Action, Failure, Policy, RuleBuilder};
use serde_json::json;

use crate::{load, merged, refusal};

#[test]
fn every_method_sets_its_key() {
    let second = Duration::from_secs(1);
    let hint = json!({"header": "x-reset", "format": "seconds"});
    let built = Policy::builder()
        .extends("http")
        .max_attempts(5)
        .attempt_timeout(second * 2)
        .deadline(second * 30)
        .max_wait(Duration::from_micros(1500))
        .set("backoff.jitter", 1)
        .backoff(second, second * 8)
        .rate_limit(10, second)
        .quota(500, true)
        .breaker(4, second * 9)
        .set("retry_budget", ())
        .rule(
            RuleBuilder::new(Action::Retry)
                .status(423)
                .statuses(500..=504)
                .failure(Failure::TimedOut),
        )
        .rule(
            RuleBuilder::new(Action::Throttle)
                .tag("Slow")
                .header("x-left", 0)
                .body("/detail", json!({"contains": "slow"}))
                .hint(hint.clone())
                .fallback(second),
        )
        .build()
        .unwrap();
    let written = json!({
        "extends": "http", "max_attempts": 5, "attempt_timeout_ms": 2000, "deadline_ms": 30000, "max_wait_ms": 1.5,
        "backoff": {"initial_ms": 1000, "max_ms": 8000, "jitter": 1},
        "rate_limit": {"requests": 10, "per_ms": 1000},
        "quota": {"per_month": 500, "enforce": true},
        "breaker": {"failures": 4, "open_ms": 9000},
        "retry_budget": null,
        "rules": [
            {"status": [423, "500-504"], "failure": ["timed_out"], "action": "retry"},
            {"tag": "Slow", "headers": {"x-left": 0}, "body": {"/detail": {"contains": "slow"}},
             "hints": [hint], "fallback_ms": 1000, "action": "throttle"},
        ],
    });
    assert_eq!(merged(&built), merged(&load(&written)));
}

#[test]
fn it_refuses_what_json_refuses_in_the_same_words() {
    let builder = Policy::builder;
    for (built, json) in [
        (builder().max_attempts(0), r#"{"max_attempts": 0}"#),
        (builder().extends("x"), r#"{"extends": "x"}"#),
        (builder().set("backoff.jiter", 1), r#"{"backoff": {"jiter": 1}}"#),
        (
            builder().rule(RuleBuilder::new(Action::Done).status(99)),
            r#"{"rules": [{"action": "done", "status": [99]}]}"#,
        ),
    ] {
        assert_eq!(built.build().unwrap_err().to_string(), refusal(json));
    }
    assert_eq!(builder().deadline(Duration::MAX).build().unwrap_err().key(), Some("deadline_ms"));
}

#[test]
fn limits_learning_and_the_request_have_methods_too() {
    let second = Duration::from_secs(1);
    let (tokens, advert) =
        (json!({"cost": 90, "per_ms": 10}), json!({"headers": {"x-left": "remaining"}}));
    let rule = RuleBuilder::new(Action::Retry).method("POST").path("/a/*").text("busy");
    let built = (Policy::builder().rate_limit(10, second).add_rate_limit(tokens.clone()))
        .max_in_flight(4)
        .body_idle(second)
        .learn(None)
        .outage(Some(second))
        .advertised(advert.clone())
        .rule(rule.may_have_run(true).whole_key(true).set("strain", "down"));
    let written = json!({
        "rate_limit": [{"requests": 10, "per_ms": 1000}, tokens], "max_in_flight": 4, "body_idle_ms": 1000,
        "learn": null, "outage": {"hold_ms": 1000}, "advertised": [advert],
        "rules": [{"method": ["POST"], "path": ["/a/*"], "text": "busy", "action": "retry",
                   "may_have_run": true, "whole_key": true, "strain": "down"}],
    });
    assert_eq!(merged(&built.build().unwrap()), merged(&load(&written)));

    let odd = RuleBuilder::new(Action::Retry).set("headers", 5).header("a", 1);
    assert_eq!(Policy::builder().rule(odd).build().unwrap_err().key(), Some("rules[0].headers"));
}
