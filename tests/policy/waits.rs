//! Waits in odd places, and in odd forms.

use redial::{CallOptions, Decision, Reply};
use serde_json::{Value, json};

use crate::{decided, load};

/// In milliseconds. An unknown outcome reports the hint as it was read.
fn hint(source: &Value, header: &str, body: &str) -> Option<u128> {
    let policy = load(&json!({"hints": [source], "rules": [{"action": "unknown"}]}));
    let headers = [("x", header)];
    match decided(&policy, CallOptions::new(), Reply::response(429, &headers, body.as_bytes())) {
        Decision::Stop(stop) => stop.retry_in().map(|wait| wait.as_millis()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_wait_inside_a_message() {
    let in_field = json!({"body": "/m", "after": "try again in", "format": "duration"});
    let anywhere = json!({"after": "try again in", "format": "duration"});
    for (message, millis) in [
        ("Please try again in 1m0.363142857s. Visit us.", Some(60_363)),
        ("Try again in 120ms", Some(120)),
        ("try again in 20 seconds or so", Some(20_000)),
        ("try again in 1 minute 30 seconds.", Some(90_000)),
        ("try again in 7.", Some(7000)),
        ("try again in 2 hours; é", Some(7_200_000)),
        ("try again in a while, say 5s", None),
        ("try again in 5x", None),
        ("try again in", None),
        ("wait 5s", None),
    ] {
        assert_eq!(hint(&in_field, "", &json!({"m": message}).to_string()), millis, "{message}");
        assert_eq!(hint(&anywhere, "", &format!("<p>{message}</p>")), millis, "{message}");
    }
}

#[test]
fn a_wait_in_a_parameter_or_a_list() {
    let parameter = json!({"header": "x;t", "format": "seconds"});
    assert_eq!(hint(&parameter, r#""min";r=0;t=5, "day";t=55"#, ""), Some(55_000));
    assert_eq!(hint(&parameter, "9", ""), None);
    let any = json!({"body": "/*/wait", "format": "seconds"});
    assert_eq!(hint(&any, "", r#"[{}, {"wait": 8}, {"wait": 3}]"#), Some(8000));
}

#[test]
fn a_wait_that_was_rounded_down() {
    for (format, millis) in [("seconds", 39_000), ("duration", 39_000), ("milliseconds", 39)] {
        let source = json!({"header": "x", "format": format, "rounded_down": true});
        assert_eq!(hint(&source, "38", ""), Some(millis), "{format}");
    }
}

#[test]
fn dates_and_durations_as_servers_write_them() {
    let source = json!({"header": "x", "format": "retry_after"});
    for value in [
        "Tuesday, 15-Mar-26 12:00:40 GMT",
        "Tuesday, 15-Mar-26 12:00:40 GMT, 7",
        "Sunday, 15-Mar-26 12:00:40 GMT",
        "Tue Mar 15 12:00:40 2026",
        "Tue, 15 Mar 2026 12:00:40 UTC",
        "2026-03-15T14:00:40+0200",
        "2026-03-15 11:00:40-01:00",
        "00:00:40",
    ] {
        assert_eq!(hint(&source, value, ""), Some(40_000), "{value}");
    }
    assert_eq!(hint(&source, "Mon Apr  1 12:00:00 2026", ""), Some(17 * 86_400_000));
    for value in ["Tuesday, 32-Mar-26 12:00:40 GMT", "00:00:4x", ":+é00", "é:UTC"] {
        assert_eq!(hint(&source, value, ""), None, "{value}");
    }
}
