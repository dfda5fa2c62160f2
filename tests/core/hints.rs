//! Forms of hints beyond those in the scenario files.

use std::time::Duration;

use redial::{Decision, Now, Policy, Reply, Situation, decide};

use crate::{at, ms};

/// An unknown outcome reports the hint as it was read.
fn hint_at(now: Now, headers: &[(&str, &str)], body: &str) -> Option<Duration> {
    let reply = Reply::response(500, &headers, body.as_bytes());
    match decide(&Policy::expand(), reply, &Situation::new(1, now, 1)) {
        Ok(Decision::Stop(stop)) => stop.retry_in(),
        other => panic!("{other:?}"),
    }
}

fn retry_after(value: &str) -> Option<Duration> {
    hint_at(at(0), &[("RETRY-AFTER", value)], "")
}

#[test]
fn valid_forms() {
    for (value, expected) in [
        ("0", 0),
        ("20ms", 20),
        ("1.5s", 1_500),
        ("1h30m", 5_400_000),
        ("1d", 86_400_000),
        ("30 seconds", 30_000),
        ("1773576020.5", 20_500),
        ("1773575000", 0),
        ("sun, 15 mar 2026 12:00:20 gmt", 20_000),
        ("Wed, 1 Apr 2026 12:00:00 +0000", 17 * 86_400_000),
        ("Sun, 15 Mar 2026 11:00:00 GMT", 0),
        ("2026-03-15T14:00:20.25+02:00", 20_250),
        ("Sun, 15 Mar 2026 12:00:20 GMT, Sun, 15 Mar 2026 12:00:30 GMT", 30_000),
        ("Sun, 15 Mar 2026 12:00:30 GMT, 7", 30_000),
        (",, 4 ,", 4_000),
    ] {
        assert_eq!(retry_after(value), Some(ms(expected)), "{value}");
    }
}

#[test]
fn invalid_forms() {
    for value in [
        "0x10",
        "1e3",
        ".5",
        "5.",
        "1.2.3",
        "+5s",
        "5s ago",
        "1 2",
        "٣",
        "2026-03-15",
        "Sun, 32 Mar 2026",
    ] {
        assert_eq!(retry_after(value), None, "{value}");
    }
}

#[test]
fn a_hint_is_rounded_up_and_saturates() {
    assert_eq!(retry_after("1.0000000001"), Some(Duration::new(1, 1)));
    assert_eq!(retry_after(&"9".repeat(400)), Some(Duration::from_nanos(u64::MAX)));
    assert_eq!(retry_after("9999-12-01T00:00:00Z"), Some(Duration::from_nanos(u64::MAX)));
    assert_eq!(
        hint_at(at(0), &[], r#"{"retryAfterSeconds": 1e300}"#),
        Some(Duration::from_nanos(u64::MAX))
    );
}

#[test]
fn a_device_that_thinks_it_is_1970_still_reads_seconds_and_the_servers_time() {
    let unset = Now::from_nanos(0, 0);
    assert_eq!(hint_at(unset, &[("Retry-After", "30")], ""), Some(ms(30_000)));
    let dated = [("Retry-After", "1773576020"), ("Date", "Sun, 15 Mar 2026 12:00:00 GMT")];
    assert_eq!(hint_at(unset, &dated, ""), Some(ms(20_000)));
}

#[test]
fn an_invalid_date_header_leaves_the_wall_clock() {
    let headers = [("Retry-After", "Sun, 15 Mar 2026 12:00:20 GMT"), ("Date", "yesterday")];
    assert_eq!(hint_at(at(5_000), &headers, ""), Some(ms(15_000)));
}

#[test]
fn a_bodys_hint_is_a_number_that_is_not_negative() {
    for (value, expected) in
        [("0.503", Some(ms(503))), ("-1", None), ("\"9\"", None), ("[9]", None), ("null", None)]
    {
        assert_eq!(
            hint_at(at(0), &[], &format!(r#"{{"retryAfterSeconds": {value}}}"#)),
            expected,
            "{value}"
        );
    }
}

#[test]
fn an_odd_field_hides_none_after_it() {
    for odd in [
        r#""x": 1e999"#,
        r#""\ud800": "\ud800""#,
        r#""detail": "cut \ud83d""#,
        r#""retryable": 1e999"#,
    ] {
        assert_eq!(
            hint_at(at(0), &[], &format!(r#"{{{odd}, "retryAfterSeconds": 9}}"#)),
            Some(ms(9_000)),
            "{odd}"
        );
    }
}
