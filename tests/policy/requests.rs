//! What a policy makes of a request: its routes, idempotence, scope and cost.

use std::time::Duration;

use redial::{CallOptions, Now, Policy, Reply, Request, Retrier, Step};
use serde_json::{Value, json};

use crate::{cases, described, load, merged, verdict};

fn posting(policy: &Policy, url: &str, body: &Value) -> CallOptions {
    let body = body.to_string();
    CallOptions::new().describe(policy, &Request::new("POST", url).body(body.as_bytes()))
}

#[test]
fn paths_fit_patterns() {
    // The URLs that fit, and then others.
    let table = "
        /a/b => /a/b /a/b/ /a/b?c=/d https://u:p@h:1/a/b#c | /a /a/bc /x/a/b /A/b
        / => / https://h https://h?a=/b | /a ?
        /a/*/c => /a/b/c /a/é/c | /a/c /a/b/b/c
        **/b => /b /a/b /b/b /é/b | /ab /b/c /a?/b é
        /a/** => /a /a/b/c | /ab
        /*.json => /a.b.json | /a/b.json /a.jsonl
        **/m/{name}:* => /v1/m/x:go | /v1/m/x /m/x/y:go";
    for (pattern, urls) in cases(table) {
        let policy = load(&json!({"rules": [{"path": pattern, "action": "retry"}]}));
        let fits =
            |url| verdict(&policy, described(&policy, "POST", url), Reply::status(400)) == "retry";
        let (fitting, others) = urls.split_once(" | ").unwrap();
        assert!(fitting.split(' ').all(fits) && !others.split(' ').any(fits), "{pattern}");
    }
    for bad in ["a", "*", "/a/**/b", "/a?b=1", "/{a", "/a}", "/*{a}", "https://h/a"] {
        let policy = json!({"rules": [{"path": bad, "action": "retry"}]});
        assert_eq!(Policy::from_json(policy.to_string()).unwrap_err().key(), Some("rules[0].path"));
    }
}

#[test]
fn a_call_that_was_not_described_fits_no_rule_about_its_request() {
    let policy = load(&json!({"rules": [{"method": ["put", "POST"], "action": "retry"}]}));
    let judge = |options| verdict(&policy, options, Reply::status(400));
    assert_eq!(judge(described(&policy, "PUT", "")), "retry");
    assert_eq!(judge(described(&policy, "GET", "/")), "rejected");
    assert_eq!(judge(CallOptions::new()), "rejected");
}

#[test]
fn a_key_counts_only_where_the_api_takes_one() {
    let keyed = |policy: Policy, url| {
        let request = Request::new("POST", url).headers(&[("X-Idempotency-Key", "7")]);
        CallOptions::new().describe(&policy, &request).is_idempotent()
    };
    assert!(keyed(Policy::http(), "/v1/fetch") && keyed(Policy::expand(), "/v1/fetch/batched"));
    assert!(!keyed(Policy::expand(), "/v1/fetch") && !keyed(Policy::google(), "/v1/a"));
    let unkeyed = |url| described(&Policy::expand(), "POST", url).is_idempotent();
    assert!(unkeyed("/v1/fetch/batched/7/cancel") && !unkeyed("/v1/fetch/batched"));
}

#[test]
fn what_the_caller_set_stays() {
    let set = CallOptions::new().idempotent(false).scope("mine").cost(3);
    let request = Request::new("PUT", "https://h/v1/responses").body(br#"{"model": "m"}"#);
    let described = set.describe(&Policy::openai(), &request);
    assert_eq!(described, described.idempotent(false).scope("mine").cost(3));
}

/// Whether this response to the first call makes the second wait.
fn holds(policy: &Policy, first: CallOptions, reply: Reply<'_>, second: CallOptions) -> bool {
    let (retrier, now) = (Retrier::new(policy.clone(), 1), Now::from_nanos(0, 0));
    let mut call = retrier.call(first, now);
    call.poll(now);
    call.handle_reply(1, reply, now).unwrap();
    let later = now + Duration::from_secs(1);
    !matches!(retrier.call(second, later).poll(later), Step::Send { .. })
}

#[test]
fn a_throttle_holds_its_own_scope() {
    let limited =
        Reply::response(429, &[("retry-after", "9"), ("x-ratelimit-remaining", "0")], b"");
    // A policy and two URLs, each with the model in its body after a `#`.
    let table = "
        http https://a/x HTTPS://user@A:443/y => holds
        http https://a/x https://b/x => apart
        http https://a/x https://a:444/x => apart
        http http://[::1]:1/ http://[::1]:2/ => apart
        http /v1/chat/completions#big /v1/chat/completions#small => holds
        openai /v1/chat/completions#big /v1/chat/completions#small => apart
        openai https://h/v1/chat/completions#big https://h/v1/responses#big => holds
        openai /openai/deployments/a/embeddings /openai/deployments/b/embeddings => apart
        anthropic /v1/messages#big /v1/messages#small => apart
        google /v1/models/a:generateContent /v1/models/b:generateContent => apart
        google /v1/models/a:generateContent /v1/models/a:streamGenerateContent => holds
        github https://h/repos/a/b https://h/search/issues => apart
        github https://h/repos/a/b https://h/repos/a/search/issues => holds
        github https://h/search/users https://h/search/issues => holds
        github https://h/search/code https://h/search/issues => apart";
    for (case, expected) in cases(table) {
        let words = Vec::from_iter(case.split(' '));
        let policy = load(&json!({"extends": words[0], "scope": {"routes": false}}));
        let post = |url: &str| posting(&policy, url, &json!({"model": url.split('#').nth(1)}));
        let is_held = holds(&policy, post(words[1]), limited, post(words[2]));
        assert_eq!(is_held, expected == "holds", "{case}");
    }
}

#[test]
fn a_secondary_limit_and_spent_credit_hold_every_scope() {
    let (github, openai) = (Policy::github(), Policy::openai());
    let [core, search] =
        ["https://h/user", "https://h/search/issues"].map(|url| described(&github, "GET", url));
    let secondary = Reply::response(403, &(), br#"{"message": "a secondary rate limit"}"#);
    assert!(holds(&github, core, secondary, search));

    let [big, small] =
        ["big", "small"].map(|model| posting(&openai, "/v1/responses", &json!({"model": model})));
    let spent = br#"{"error": {"type": "usage_limit_reached", "resets_in_seconds": 900}}"#;
    assert!(holds(&openai, big, Reply::response(429, &(), spent), small));
}

/// The cost that a call is charged, or 0 if it has none.
fn cost(policy: &Policy, url: &str, body: &Value) -> u64 {
    let now = Now::from_nanos(0, 0);
    let mut call = Retrier::new(policy.clone(), 1).call(posting(policy, url, body), now);
    call.poll(now);
    call.handle_reply(1, Reply::status(200), now).unwrap();
    call.charge().map_or(0, |charge| charge.cost())
}

#[test]
fn openai_charges_only_the_prompts_text() {
    let charged = |body| cost(&Policy::openai(), "/v1/chat/completions", &body);
    let (prompt, long) = ("é\n\u{1}\"".repeat(100), "A".repeat(100_000));
    let capped = json!({"messages": [{"content": prompt}], "max_tokens": 700});
    assert_eq!(charged(capped.clone()), 100);
    let azure = load(&json!({"extends": "openai", "cost": {"at_least": "/max_tokens"}}));
    assert_eq!(cost(&azure, "/v1/chat/completions", &capped), 700);
    for other in [
        json!({"image_url": {"url": long}}),
        json!({"input_audio": long}),
        json!({"clip": format!("data:video/mp4;base64,{long}")}),
        json!({"summary": [{"text": long}, long]}),
    ] {
        assert_eq!(charged(json!({"messages": [{"content": [other, {"text": prompt}]}]})), 100);
    }
    assert_eq!(charged(json!({"tools": [{"description": long, "defer_loading": true}]})), 0);
}

#[test]
fn anthropic_charges_only_a_prompt_that_it_will_read() {
    let cost = |body| cost(&Policy::anthropic(), "/v1/messages", &body);
    let text = "word".repeat(300);
    assert_eq!(cost(json!({"system": text, "max_tokens": 4000})), 300);
    assert_eq!(cost(json!({"content": [{"thinking": text}, {"source": {"content": text}}]})), 1);
    assert_eq!(cost(json!({"content": [{"text": text}, {"type": "compaction"}]})), 0);
    assert_eq!(cost(json!({"system": [{"text": text, "cache_control": {}}]})), 0);
    assert_eq!(cost(json!({"system": r#""cache_control": 000"#})), 5);
}

#[test]
fn fields_are_found_after_a_huge_prompt_and_never_inside_one() {
    let (policy, text) =
        (Policy::anthropic(), r#"{"model": "other", "mcp_servers": [1]}]"#.repeat(1 << 17));
    let describe = |body| posting(&policy, "/v1/messages", &body).cost(1);
    let messages = json!([{"content": text, "model": "inner"}]);
    let plain = describe(json!({"model": "m"}));
    assert_eq!(describe(json!({"a": messages, "model": "m"})), plain);
    let acting = describe(json!({"a": messages, "mcp_servers": [{}], "model": "m"}));
    let judge = |options| verdict(&policy, options, Reply::status(500));
    assert_eq!([judge(plain), judge(acting)], ["retry?", "outcome_unknown?"]);
}

/// Saved state and fleets know a scope by this hash.
#[test]
fn a_scope_has_the_hash_that_was_released() {
    for (name, url, hash) in [
        ("http", "https://API.example.com/x", 5542465859749464520_u64),
        ("openai", "https://h/openai/deployments/d/embeddings", 13831031652939492515),
        ("anthropic", "/v1/messages", 3068568777554746431),
        ("google", "https://h/v1/models/m:generateContent", 17401542125045074913),
        ("github", "https://api.github.com/graphql", 7198888284517524389),
    ] {
        let options = posting(&Policy::builtin(name).unwrap(), url, &json!({"model": "gpt"}));
        assert!(format!("{options:?}").contains(&hash.to_string()), "{name}: {options:?}");
    }
}

#[test]
fn a_body_is_read_only_on_the_paths_that_have_a_model() {
    assert_eq!(cost(&Policy::openai(), "/v1/assistants", &json!({"name": "x".repeat(999)})), 0);
    assert!(!Policy::http().reads_any_request_body() && Policy::openai().reads_any_request_body());
    assert!(!Policy::openai().reads_request_body(&Request::new("GET", "/v1/chat/completions")));
}

#[test]
fn a_body_that_is_unseen_or_cut_short_may_have_side_effects() {
    let policy = Policy::openai();
    let whole = br#"{"model": "m", "input": "a\u00e9\\", "max_tokens": 1e300}"#;
    for end in 0..=whole.len() {
        let judge = |path| {
            let request = Request::new("POST", path).body(&whole[..end]);
            verdict(&policy, CallOptions::new().describe(&policy, &request), Reply::status(500))
        };
        let completion = if end == whole.len() { "retry?" } else { "outcome_unknown?" };
        assert_eq!(["/v1/embeddings", "/v1/completions"].map(judge), ["retry?", completion]);
    }
}

#[test]
fn a_policy_that_changes_one_key_about_requests_keeps_the_others() {
    let policy = load(&json!({"extends": "openai", "scope": {"origin": false}}));
    assert_eq!(merged(&policy)["scope"]["body"], "/model");
    let options = |url| posting(&policy, url, &json!({"model": "m"}));
    let [a, b] = ["https://a/v1/responses", "https://b/v1/responses"].map(options);
    assert!(holds(&policy, a, Reply::response(429, &[("retry-after", "9")], b""), b));
    assert_eq!(cost(&policy, "/v1/responses", &json!({"input": "two tokens"})), 2);
}
