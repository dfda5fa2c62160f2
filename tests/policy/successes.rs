//! Errors inside a 200: how much of the body is waited for, and when it counts.

use redial::{CallOptions, Decision, MAX_BODY, Policy, Reply};
use serde_json::json;

use crate::{decided, described, load, verdict};

type Headers<'a> = &'a [(&'a str, &'a str)];

const STREAM: Headers<'_> = &[("Content-Type", "text/event-stream; charset=utf-8")];
const LIMITED: &str = r#"{"errors":[{"type":"OTHER"},{"type":"RATE_LIMITED"}]"#;
const OVERLOADED: &str = r#"{"type":"error","error":{"type":"overloaded_error"}}"#;

/// How many bytes a driver reads that gets them one by one, and the verdict on those.
fn trickled(policy: &Policy, path: &str, headers: Headers<'_>, body: &str) -> (usize, String) {
    let (options, body) = (described(policy, "POST", path), body.as_bytes());
    let is_enough = |&end: &usize| !policy.needs_body(&options, 200, &headers, &body[..end]);
    let read = (0..body.len()).find(is_enough).unwrap_or(body.len());
    (read, verdict(policy, options, Reply::response(200, &headers, &body[..read])))
}

#[test]
fn a_success_is_read_only_where_a_rule_asks() {
    let body = format!("{LIMITED}}}");
    for name in Policy::builtin_names() {
        let policy = Policy::builtin(name).unwrap();
        assert_eq!(trickled(&policy, "/v1/files", &[], &body), (0, "done".into()), "{name}");
        assert!(!policy.needs_body(&CallOptions::new(), 200, &(), b""), "{name}");
    }
    assert_eq!(trickled(&Policy::anthropic(), "/v1/messages", &[], OVERLOADED), (0, "done".into()));
}

#[test]
fn json_is_read_to_the_end_of_its_value() {
    let read = |headers, body: &str| trickled(&Policy::github(), "/graphql", headers, body);
    let body = format!("\n {LIMITED}}}");
    assert_eq!(read(&[], &format!("{body}\n{{}}")), (body.len(), "throttle".into()));
    assert_eq!(read(&[], "<html>"), (1, "done".into()));
    assert_eq!(read(&[("content-length", "65536")], &body), (0, "done".into()));
}

#[test]
fn an_answer_that_has_or_may_have_data_is_never_resent() {
    let (policy, long) = (Policy::github(), "x".repeat(MAX_BODY));
    let judge = |body: String| {
        let reply = Reply::response(200, &(), body.as_bytes());
        verdict(&policy, described(&policy, "POST", "/graphql"), reply)
    };
    assert_eq!(judge(format!(r#"{LIMITED},"data":null}}"#)), "throttle");
    assert_eq!(judge(format!(r#"{LIMITED},"data":{{}}}}"#)), "done");
    assert_eq!(judge(format!(r#"{LIMITED},"#)), "done");
    assert_eq!(judge(format!(r#"{LIMITED},"pad":"{long}","data":{{}}}}"#)), "done");
    let options = described(&policy, "POST", "/graphql");
    assert!(!policy.needs_body(&options, 200, &(), format!("[\"{long}").as_bytes()));
}

#[test]
fn of_a_stream_only_the_first_event_counts() {
    let read = |body: &str| trickled(&Policy::anthropic(), "/v1/messages", STREAM, body);
    let error = format!("event: error\ndata: {OVERLOADED}\n\n");
    for first in [
        error.clone(),
        error.replace('\n', "\r\n"),
        error.replace(",", ",\ndata:"),
        format!("\u{feff}: still there\n\n\n{error}"),
    ] {
        assert_eq!(read(&format!("{first}data: more")), (first.len(), "retry".into()), "{first}");
    }
    assert_eq!(read(&format!("data: {{}}\n\n{error}")), (10, "done".into()));
    assert_eq!(read(error.trim_end()).1, "done");
}

#[test]
fn text_is_read_to_its_end_or_the_limit() {
    let rule = json!({"status": 200, "text": {"contains": "<Error>"}, "action": "retry"});
    let policy = load(&json!({"rules": [rule]}));
    assert_eq!(trickled(&policy, "/", &[], "<a/><Error>"), (11, "retry".into()));
    let long = format!("<Error>{}", " ".repeat(MAX_BODY));
    assert_eq!(trickled(&policy, "/", &[], &long), (MAX_BODY, "done".into()));
}

#[test]
fn a_stop_keeps_the_body_that_caused_it() {
    let (policy, body) = (Policy::openai(), br#"{"error":{"code":429}}"#);
    let options = described(&policy, "POST", "/v1/chat/completions").max_attempts(1);
    let decision = decided(&policy, options, Reply::response(200, &(), body));
    assert!(matches!(decision, Decision::Stop(stop) if stop.body() == body));
}
