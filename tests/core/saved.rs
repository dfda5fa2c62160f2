//! Saving and restoring a retrier.

use redial::{Now, Policy, Reply, RestoreError, Retrier, Step, StopReason};

use crate::{NOON, answered, at, delay, first_step, in_flight, ms, retrier, stop};

/// Never change this file: every later release must open it.
const VERSION_1: &str = include_str!("../fixtures/state-v1.json");
const DAY: i64 = 86_400_000;

/// A new process: its monotonic clock starts at 0, when the wall clock is `wall` ms past noon.
fn process(wall: i64) -> Now {
    Now::from_nanos(0, NOON + wall * 1_000_000)
}

fn restored(policy: &str, saved: &str, now: Now) -> Retrier {
    Retrier::restore(Policy::from_json(policy).unwrap(), 1, saved, now).unwrap()
}

fn full_window() -> String {
    let retrier = retrier("{}");
    (0..60).for_each(|_| drop(in_flight(&retrier, at(0))));
    retrier.save(at(1_000))
}

#[test]
fn version_1_is_what_is_written() {
    let retrier = retrier("{}");
    retrier.set_month_count(9_000, at(0));
    (0..2).for_each(|_| drop(answered(&retrier, Reply::status(503), at(0))));
    drop(answered(&retrier, Reply::response(429, &[("Retry-After", "30")], b""), at(4_000)));
    assert_eq!(retrier.save(at(10_000)), VERSION_1.trim_end());
}

#[test]
fn version_1_opens_whole_however_it_was_saved() {
    for file in
        [VERSION_1.to_owned(), format!("\u{feff}\r\n{}\r\n", VERSION_1.replace(',', ",\r\n"))]
    {
        let now = process(20_000);
        let retrier = restored("{}", &file, now);
        let usage = retrier.usage(now);
        assert_eq!((usage.room, usage.month_count), (Some(57), 9_003));
        assert_eq!((usage.paused_for, usage.tokens), (Some(ms(14_000)), Some(98.0)));
        let usage = retrier.usage(now + ms(40_600));
        assert_eq!((usage.room, usage.tokens), (Some(59), Some(99.0)));
    }
}

#[test]
fn the_window_holds_across_a_restart_and_a_changed_policy() {
    let (saved, now) = (full_window(), process(30_000));
    let step = |policy| first_step(&restored(policy, &saved, now), now);
    assert_eq!(delay(step("{}")), ms(30_600));
    assert_eq!(
        delay(step(r#"{"rate_limit": {"requests": 5, "per_ms": 100000, "margin": 0}}"#)),
        ms(70_000)
    );
    assert_eq!(
        restored(r#"{"rate_limit": {"requests": 100}}"#, &saved, now).usage(now).room,
        Some(40)
    );
    assert!(matches!(
        step(r#"{"rate_limit": null, "retry_budget": null, "quota": null}"#),
        Step::Send { .. }
    ));
}

#[test]
fn a_smaller_budget_is_empty_rather_than_owed() {
    let now = process(10_000);
    let retrier = restored(r#"{"retry_budget": {"retries": 1}}"#, VERSION_1, now);
    assert_eq!(retrier.usage(now).tokens, Some(0.0));
    assert_eq!(retrier.usage(now + ms(50_000)).tokens, Some(1.0));
}

#[test]
fn a_month_later_the_key_is_idle() {
    let now = process(31 * DAY);
    let usage = restored("{}", VERSION_1, now).usage(now);
    assert_eq!(
        (usage.room, usage.month_count, usage.paused_for, usage.tokens),
        (Some(60), 0, None, Some(100.0))
    );
}

#[test]
fn on_a_clock_that_moved_back_no_time_has_passed() {
    for back in [5_000, 20 * DAY, 3_650 * DAY] {
        let now = process(-back);
        let wait = delay(first_step(&restored("{}", &full_window(), now), now));
        assert!((ms(59_600)..ms(59_601)).contains(&wait), "{wait:?}");
        let usage = restored("{}", VERSION_1, now).usage(now);
        assert_eq!(
            (usage.month_count, usage.paused_for.map(|left| left.as_millis())),
            (9_003, Some(24_000))
        );
    }
}

#[test]
fn a_tool_that_restarts_often_still_gets_to_probe() {
    let retrier = retrier("{}");
    drop(answered(&retrier, Reply::response(429, &[("Retry-After", "9999999999999")], b""), at(0)));
    let mut saved = retrier.save(at(0));
    for wall in [100_000, 200_000, 299_999] {
        let retrier = restored("{}", &saved, process(wall));
        assert_eq!(stop(first_step(&retrier, process(wall))).reason(), StopReason::WaitTooLong);
        saved = retrier.save(process(wall));
    }
    let now = process(300_000);
    assert!(matches!(first_step(&restored("{}", &saved, now), now), Step::Send { .. }));
}

#[test]
fn a_bad_document_is_an_error_that_names_the_cause() {
    let error = |file: &[u8]| Retrier::restore(Policy::expand(), 1, file, at(0)).unwrap_err();
    assert_eq!(error(br#"{"version": 2, "shape": "new"}"#), RestoreError::Newer { version: 2 });
    for (file, cause) in [
        (&VERSION_1.as_bytes()[..100], "EOF"),
        (b"", "EOF"),
        (b"\xff\xfe{\0", "UTF-16"),
        (b"{}", "missing field `version`"),
        (br#"{"version": 1}"#, "missing field `saved_at_ms`"),
        (VERSION_1.replace("9003", "-1").as_bytes(), "-1"),
        (VERSION_1.replace("2.0", "-2").as_bytes(), "budget.spent"),
    ] {
        let message = error(file).to_string();
        assert!(
            message.starts_with("the saved state is damaged") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn whatever_is_saved_opens() {
    let retrier = retrier("{}");
    let deep = |retrier: &Retrier| (0..100).fold(retrier.clone(), |key, label| key.key([label]));
    deep(&retrier).set_month_count(7, at(0));
    // As large as the state of a million paused keys.
    let saved = retrier.save(at(0)) + &" ".repeat(300 << 20);
    assert_eq!(deep(&restored("{}", &saved, at(0))).usage(at(0)).month_count, 7);
}
