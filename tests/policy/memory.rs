//! What policies and the description of a request allocate.

use allocation_counter::measure;
use redial::{CallOptions, Policy, Request};

#[test]
fn a_builtin_policy_is_shared_and_a_small_heir_is_small() {
    for name in Policy::builtin_names() {
        let _first = Policy::builtin(name);
        let mut kept = Vec::with_capacity(2);
        assert_eq!(measure(|| kept.push(Policy::builtin(name))).bytes_current, 0, "{name}");
        let json = format!(
            r#"{{"extends": "{name}", "max_attempts": 5, "rules": [{{"status": 423, "action": "retry"}}]}}"#
        );
        let held = measure(|| kept.push(Policy::from_json(json.as_bytes()))).bytes_current;
        assert!(
            kept.iter().all(Result::is_ok) && held < 4096,
            "an heir of {name} holds {held} bytes"
        );
    }
}

#[test]
fn describing_a_request_copies_none_of_it() {
    let body =
        format!(r#"{{"messages": [{{"content": "{}"}}], "model": "m"}}"#, r"a\n".repeat(99_999));
    let request = Request::new("POST", "https://API.example.com/v1/chat/completions")
        .headers(&[("Idempotency-Key", "7")])
        .body(body.as_bytes());
    for name in Policy::builtin_names() {
        let (policy, mut options) = (Policy::builtin(name).unwrap(), CallOptions::new());
        let bytes = measure(|| options = options.describe(&policy, &request)).bytes_total;
        // The JSON parser keeps a byte for each level of nesting.
        let allowed = if policy.reads_request_body(&request) { 8 } else { 0 };
        assert!(bytes <= allowed && options != CallOptions::new(), "{name}: {bytes} bytes");
    }
}
