//! `redial replay`

use serde_json::json;

use crate::redial;

const BUSY: &str = r#"{"name": "busy", "why": "a\u001b", "policy": {"hint_spread": 0}, "calls": [{"replies": [{"status": 529, "after_ms": 1500, "body": "{\"_tag\":\"Full\"}"}, {"status": 200}]}]}"#;

#[test]
fn the_timeline_shows_each_send_reply_and_wait() {
    let run = redial(&["replay", "-"], BUSY);
    let timeline = r"busy: a\u{1b}
       0.000s  call 1    send   attempt 1, timeout 3m
       1.500s  call 1    reply  529 Full
       1.500s  call 1    wait   5s (backoff)
       6.500s  call 1    send   attempt 2, timeout 3m
       6.500s  call 1    reply  200
       6.500s  call 1    done

";
    assert_eq!((run.code, &*run.stdout), (0, timeline));
}

#[test]
fn json_is_the_documented_line() {
    let sends = json!([{"at_ms": 0, "timeout_ms": 180000}, {"at_ms": 6500, "timeout_ms": 180000}]);
    let call = json!({"end": "done", "end_ms": 6500, "retry_in_ms": null, "status": 200, "tag": null, "may_have_run": false, "sends": sends});
    let run = redial(&["replay", "--json", "-"], format!("\u{feff}\r\n{BUSY}\r\n\r\n"));
    assert_eq!(run.json(), json!({"name": "busy", "calls": [call]}));
}

#[test]
fn an_unmet_expectation_is_named_and_the_rest_still_play() {
    let unmet = r#"{"name": "wrong", "calls": [{"replies": [{"status": 400}], "expect": {"end": "done"}}]}"#;
    let run = redial(&["replay", "--json", "-"], format!("{unmet}\n{BUSY}"));
    assert_eq!((run.code, run.stdout.lines().count()), (1, 2));
    assert_eq!(run.stderr, "redial: wrong: call 1: end: expected \"done\", found \"rejected\"\n");
}

#[test]
fn an_invalid_scenario_is_refused_with_its_line_before_any_plays() {
    for (line, cause) in [
        (r#"{"name": "x", "call": []}"#, "line 3: call: unknown key; the keys are name, why"),
        (
            r#"{"name": "x", "calls": [{"replies": [{}]}]}"#,
            "line 3: calls[0].replies[0]: expected either",
        ),
        (
            r#"{"name": "x", "policy": {"max_attempts": 0}, "calls": []}"#,
            "line 3: policy: max_attempts: ",
        ),
        (r#"{"name": "x"}"#, "line 3: calls: expected a list"),
        (r#"{"name": "x", "name": "y", "calls": []}"#, "line 3: `name` is given twice"),
        (r#"{"name": "x", "policy": "http", "calls": []}"#, "line 3: policy: expected a policy"),
        (
            r#"{"name": "x", "calls": [], "expect": {"sends": [1]}}"#,
            "line 3: expect.sends: expected a number, or [low, high]",
        ),
        ("{", "must fit on one line"),
    ] {
        redial(&["replay", "-"], format!("{BUSY}\n\n{line}")).assert_refused(cause);
    }
    redial(&["replay", "-"], "").assert_refused("no scenario");
}
