//! Reading a document, and merging it over what it extends.

use redial::Policy;
use serde_json::json;

use crate::{cases, load, merged, refusal};

#[test]
fn an_error_names_the_key_and_what_is_allowed() {
    for (json, start) in cases(include_str!("errors.txt")) {
        let error = Policy::from_json(json).unwrap_err();
        assert!(error.to_string().starts_with(start), "{json}: {error}");
        assert_eq!(error.key(), start.split(": ").next());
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
        (b"{\"rules\": [],\n\"rules\": []}", "`rules` is given twice at line 2"),
        (
            br#"{"rules": [{"a": 1}, {"a": {"b": "{"}, "b": {}, "\u0061": 1}]}"#,
            "`a` is given twice",
        ),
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
    assert!(refusal(json!({"tag": "/a".repeat(33)}).to_string()).contains("at most 32 deep"));
    let fields: Vec<_> = (0..2001).map(|n| format!("/{n}")).collect();
    assert!(refusal(json!({"tag": fields}).to_string()).contains("at most 2000 fields"));
    // Each index holds all that its `*` sibling does.
    let doubling: Vec<_> =
        (0..32).map(|n| format!("{}/0{}", "/*".repeat(n), "/*".repeat(31 - n))).collect();
    assert!(refusal(json!({"tag": doubling}).to_string()).contains("at most 2000 fields"));
    let rules = (0..101).map(|n| json!({"path": format!("/{n}"), "action": "retry"}));
    let error = refusal(json!({"rules": Vec::from_iter(rules)}).to_string());
    assert!(error.starts_with("rules[100].path: expected at most 100 different"), "{error}");
}

#[test]
fn objects_merge_and_null_turns_a_part_off() {
    let own =
        json!({"backoff": {"factor": 3}, "rate_limit": {"cost": 9}, "quota": null, "rules": null});
    let mut expected = merged(&Policy::expand());
    expected.as_object_mut().unwrap().remove("description").unwrap();
    expected["backoff"]["factor"] = json!(3);
    expected["rate_limit"] = json!({"requests": null, "cost": 9, "per_ms": 60000});
    (expected["quota"], expected["rules"]) = (json!(null), json!(null));
    assert_eq!(merged(&load(&own)), expected);
}

#[test]
fn own_rules_and_hints_go_first_and_other_lists_replace() {
    let rule = json!({"status": 423, "action": "retry"});
    let hint = json!({"header": "Retry-After", "format": "seconds"});
    let own = json!({"extends": "openai", "rules": [rule], "hints": [hint], "tag": ["/a"]});
    let policy = merged(&load(&own));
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
