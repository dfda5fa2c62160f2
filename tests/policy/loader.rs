//! Reading a document, and merging it over what it extends.

use redial::Policy;
use serde_json::json;

use crate::{load, merged, refusal};

#[test]
fn an_error_names_the_key_and_what_is_allowed() {
    let rule = |mut rule: serde_json::Value| {
        if rule["status"] != 429 && rule["action"].is_null() {
            rule["action"] = "retry".into();
        }
        json!({"rules": [{"action": "retry"}, rule]})
    };
    for (document, key, allowed) in [
        (
            json!({"max_atempts": 1}),
            "max_atempts",
            "the keys are $schema, description, extends, max_attempts",
        ),
        (json!({"max_attempts": 0}), "max_attempts", "a whole number from 1 to 1000000, found 0"),
        (json!({"max_attempts": 1.5}), "max_attempts", "a whole number"),
        (json!({"max_attempts": "3"}), "max_attempts", r#"found "3""#),
        (json!({"extends": "Expand"}), "extends", "one of expand, http, openai, anthropic, github"),
        (json!({"extends": null}), "max_attempts", "missing; expected a whole number"),
        (json!({"backoff": 5}), "backoff", "an object with initial_ms, factor, max_ms, jitter"),
        (json!({"breaker": {"failures": 5}}), "breaker.open_ms", "missing; expected milliseconds"),
        (json!({"quota": {"enforce": "yes"}}), "quota.enforce", "true or false"),
        (json!({"tag": "error.code"}), "tag", "a JSON pointer, such as /error/code"),
        (json!({"tag": "/a".repeat(33)}), "tag", "at most 32 deep"),
        (json!({"backoff": [1, 2, 3, 0]}), "backoff", "an object with initial_ms"),
        (json!({"rate_limit": 5}), "rate_limit", "an object or a list"),
        (json!({"rate_limit": {"per_ms": 0}}), "rate_limit.per_ms", "milliseconds from 1"),
        (
            json!({"rate_limit": [{"per_ms": 1}, {"per_ms": 1}]}),
            "rate_limit[0]",
            "either requests or cost",
        ),
        (
            json!({"rate_limit": {"requests": 1, "cost": 1}}),
            "rate_limit",
            "either requests or cost",
        ),
        (json!({"scope": {"path": ["/a", "b"]}}), "scope.path[1]", "a path such as"),
        (json!({"cost": {"skip": "url"}}), "cost.chars_per_unit", "missing; expected a number"),
        (
            json!({"advertised": [{"headers": {"x": "left"}}]}),
            "advertised[0].headers.x",
            "one of limit",
        ),
        (json!({"advertised": [{}]}), "advertised[0]", "headers or body"),
        (rule(json!({"method": "*"})), "rules[1].method", "such as POST"),
        (rule(json!({"action": {"retry": null}})), "rules[1].action", "one of done, retry"),
        (
            rule(json!({"action": "unsure", "may_have_run": false})),
            "rules[1].may_have_run",
            "use retry",
        ),
        (json!({"rules": {}}), "rules", "a list"),
        (json!({"hints": [{"format": "seconds"}]}), "hints[0]", "either header or body"),
        (json!({"hints": [{"header": "x"}]}), "hints[0].format", "one of retry_after, seconds"),
        (
            json!({"hints": [{"header": "x:", "format": "seconds"}]}),
            "hints[0].header",
            "a header name",
        ),
        (rule(json!({"status": 429})), "rules[1].action", "missing; expected one of done, retry"),
        (
            rule(json!({"status": [429, "4x"]})),
            "rules[1].status[1]",
            r#"such as 429, "5xx" or "500-504""#,
        ),
        (rule(json!({"status": "504-500"})), "rules[1].status", "from 200 to 999"),
        (rule(json!({"status": "1xx"})), "rules[1].status", "from 200 to 999"),
        (rule(json!({"status": []})), "rules[1].status", "from 200 to 999"),
        (rule(json!({"failure": "timeout"})), "rules[1].failure", "not_sent, permanent, timed_out"),
        (rule(json!({"failure": "not_sent", "action": "done"})), "rules[1].failure", "no response"),
        (rule(json!({"tag": true})), "rules[1].tag", r#"{"present": true}"#),
        (
            rule(json!({"body": {"/a": {"regex": "x"}}})),
            "rules[1].body./a",
            r#"{"contains": "some text"}, {"present": true}"#,
        ),
        (rule(json!({"body": {"/a": {"contains": ""}}})), "rules[1].body./a", "some text"),
        (rule(json!({"body": {"/a": []}})), "rules[1].body./a", "a value"),
        (rule(json!({"headers": {"a b": 1}})), "rules[1].headers.a b", "a header name"),
    ] {
        let error = Policy::from_json(document.to_string()).unwrap_err();
        assert_eq!(error.key(), Some(key), "{error}");
        assert!(error.to_string().contains(allowed), "{error}");
    }
}

#[test]
fn an_error_in_the_whole_document_has_no_key() {
    for (json, cause) in [
        (&b""[..], "not valid JSON: EOF"),
        (b"{\n\"max_attempts\": 3,\n}", "trailing comma at line 3"),
        (b"{} {}", "trailing characters"),
        (b"[]", "a JSON object"),
        (b"\xff\xfe{\0}\0", "UTF-16"),
    ] {
        let error = Policy::from_json(json).unwrap_err();
        assert!(error.key().is_none() && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn an_error_cannot_steer_the_terminal() {
    for json in [
        r#"{"\u001b[2J": 1}"#,
        r#"{"extends": "\u009b2J"}"#,
        r#"{"\n": 1, "\n": 2}"#,
        r#"{"advertised": [{"window_ms": "\u009b"}]}"#,
    ] {
        assert!(!refusal(json).contains(char::is_control), "{json}");
    }
    assert!(refusal(json!({"extends": "x".repeat(100_000)}).to_string()).len() < 1000);
}

#[test]
fn a_repeated_key_is_refused_at_any_depth() {
    assert!(refusal(r#"{"rules": [], "rules": []}"#).contains("`rules` is given twice at line 1"));
    assert!(refusal(r#"{"rules": [{"action": "done", "action": "retry"}]}"#).contains("`action`"));
}

#[test]
fn a_saved_file_reads_like_a_clean_one() {
    let saved = Policy::from_json("\u{feff}\r\n{\r\n\t\"max_attempts\": 5\r\n}\r\n\r\n").unwrap();
    assert_eq!(saved.to_json(), load(&json!({"max_attempts": 5})).to_json());
}

#[test]
fn size_and_nesting_are_limited() {
    let padded = |size: usize| format!("{{{}}}", " ".repeat(size - 2));
    assert!(Policy::from_json(padded(Policy::MAX_JSON)).is_ok());
    assert!(refusal(padded(Policy::MAX_JSON + 1)).contains("over the limit of 1 MiB"));
    assert!(refusal("[".repeat(1_000_000)).contains("recursion limit"));
    let fields: Vec<_> = (0..2001).map(|n| format!("/{n}")).collect();
    assert!(refusal(json!({"tag": fields}).to_string()).contains("at most 2000 fields"));
    // Each index holds all that its `*` sibling does.
    let doubling: Vec<_> =
        (0..32).map(|n| format!("{}/0{}", "/*".repeat(n), "/*".repeat(31 - n))).collect();
    assert!(refusal(json!({"tag": doubling}).to_string()).contains("at most 2000 fields"));
    let routes = |count| {
        let rules = (0..count).map(|n| json!({"path": format!("/{n}"), "action": "retry"}));
        Policy::from_json(json!({"rules": Vec::from_iter(rules)}).to_string())
    };
    assert!(routes(64).is_ok());
    assert_eq!(routes(65).unwrap_err().key(), Some("rules[64].path"));
}

#[test]
fn an_empty_document_is_expand_without_its_description() {
    let mut expand = merged(&Policy::expand());
    expand.as_object_mut().unwrap().remove("description").unwrap();
    assert_eq!(merged(&load(&json!({}))), expand);
}

#[test]
fn objects_merge_and_null_turns_a_part_off() {
    let policy =
        merged(&load(&json!({"backoff": {"factor": 3}, "rate_limit": null, "rules": null})));
    assert_eq!(
        policy["backoff"],
        json!({"initial_ms": 1000, "factor": 3, "max_ms": 32000, "jitter": 0.5})
    );
    assert_eq!((&policy["rate_limit"], &policy["rules"]), (&json!(null), &json!(null)));
}

#[test]
fn own_rules_and_hints_go_first_and_other_lists_replace() {
    let (rule, hint) = (
        json!({"status": 423, "action": "retry"}),
        json!({"header": "Retry-After", "format": "seconds"}),
    );
    let policy = merged(&load(
        &json!({"extends": "openai", "rules": [rule], "hints": [hint], "tag": ["/a"]}),
    ));
    let openai = merged(&Policy::builtin("openai").unwrap());
    let (first, inherited) = policy["rules"].as_array().unwrap().split_first().unwrap();
    assert_eq!((first, inherited), (&rule, &openai["rules"].as_array().unwrap()[..]));
    assert_eq!(inherited.last(), merged(&Policy::http())["rules"].as_array().unwrap().last());
    // The inherited source for the same header has gone.
    assert_eq!(
        policy["hints"],
        json!([hint, {"header": "retry-after-ms", "format": "milliseconds"}])
    );
    assert_eq!(policy["tag"], json!(["/a"]));
}

#[test]
fn to_json_reads_back_as_the_same_policy() {
    let own =
        load(&json!({"probe_ms": null, "max_wait_ms": 0.25, "rules": [{"action": "reject"}]}));
    for policy in Policy::builtin_names().map(|name| Policy::builtin(name).unwrap()).chain([own]) {
        assert_eq!(Policy::from_json(policy.to_json()).unwrap().to_json(), policy.to_json());
    }
}

#[test]
fn an_unknown_builtin_lists_the_known_ones() {
    assert!(Policy::builtin("strip").unwrap_err().to_string().contains("one of expand, http"));
}

#[test]
fn a_limit_on_cost_replaces_an_inherited_one_on_requests() {
    let limit = &merged(&load(&json!({"rate_limit": {"cost": 9}})))["rate_limit"];
    assert_eq!(*limit, json!({"requests": null, "cost": 9, "per_ms": 60000}));
}

#[test]
fn a_policy_extends_one_that_the_caller_finds() {
    let rule = |status: u16| json!({"status": status, "action": "retry"});
    let parent = load(&json!({"extends": "http", "max_attempts": 7, "rules": [rule(423)]}));
    let json = json!({"extends": "base", "rules": [rule(425)]}).to_string();
    let child = merged(&Policy::from_json_with(&json, |_| Ok(parent)).unwrap());
    assert_eq!((&child["max_attempts"], &child["extends"]), (&json!(7), &json!(null)));
    assert_eq!(child["rules"].as_array().unwrap()[..2], [rule(425), rule(423)]);

    let error = Policy::from_json_with(&json, |name| Err(format!("no {name}"))).unwrap_err();
    assert_eq!(error.to_string(), "extends: no base");
    assert!(Policy::from_json_with(r#"{"extends": "http"}"#, |_| unreachable!()).is_ok());
}
