//! Where hints are read, and in which forms.

use redial::{CallOptions, Decision, Reply};
use serde_json::{Value, json};

use crate::{cases, decided, load};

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
fn each_source_reads_its_place_in_its_format() {
    // The value stands in the header, and is also the body.
    let table = r#"
        {"header": "X", "format": "seconds"} 1.5 => 1500
        {"header": "x", "format": "seconds"} 2s => none
        {"header": "x", "format": "milliseconds"} 250 => 250
        {"header": "x", "format": "duration"} 1m30s => 90000
        {"header": "x", "format": "duration"} 4 => 4000
        {"header": "x", "format": "unix_seconds"} 1773576010 => 11000
        {"header": "x", "format": "seconds", "rounded_down": true} 38 => 39000
        {"header": "x", "format": "duration", "rounded_down": true} 38 => 39000
        {"header": "x", "format": "milliseconds", "rounded_down": true} 38 => 39
        {"header": "x;t", "format": "seconds"} "min";r=0;t=5, "day";t=55 => 55000
        {"header": "x;t", "format": "seconds"} 9 => none
        {"body": "/w", "format": "duration"} {"w": "3s"} => 3000
        {"body": "/*/w", "format": "seconds"} [{}, {"w": 8}, {"w": 3}] => 8000
        // Beside an inherited source, the longest wins, unless it is only a fallback.
        {"body": "/w", "format": "seconds"} {"w": 9, "retryAfterSeconds": 2} => 9000
        {"body": "/w", "format": "seconds", "fallback": true} {"w": 9, "retryAfterSeconds": 2} => 2000
        {"body": "/w", "format": "seconds", "fallback": true} {"w": 9} => 9000"#;
    for (case, millis) in cases(table) {
        let (source, value) = case.split_at(case.find("} ").unwrap() + 2);
        let source = serde_json::from_str(source).unwrap();
        assert_eq!(hint(&source, value, value), millis.parse().ok(), "{case}");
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
