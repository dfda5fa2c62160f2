//! What calls on one key share, where no scenario can reach it.

use redial::{CallOptions, Failure, Now, Policy, Reply, Retrier, Step, StopReason};

use crate::{NOON, answered, at, delay, first_step, in_flight, ms, retrier, stop};

const ONE_A_SECOND: &str = r#"{"rate_limit": {"requests": 1, "per_ms": 1000, "margin": 0}}"#;
const DAY: u64 = 86_400_000;

fn is_send(step: Step) -> bool {
    matches!(step, Step::Send { .. })
}

#[test]
fn a_dropped_call_leaves_the_queue_at_once() {
    let retrier = retrier(ONE_A_SECOND);
    in_flight(&retrier, at(0)).cancel(at(0));
    let mut older = retrier.call(CallOptions::new(), at(0));
    assert_eq!(delay(older.poll(at(0))), ms(1_000));
    assert!(!is_send(first_step(&retrier, at(1_000))));
    drop(older);
    assert!(is_send(first_step(&retrier, at(1_000))));
}

#[test]
fn a_call_that_nobody_polls_loses_its_turn_after_a_grace() {
    let retrier = retrier(ONE_A_SECOND);
    drop(in_flight(&retrier, at(0)));
    let mut forgotten = retrier.call(CallOptions::new(), at(0));
    forgotten.poll(at(0));
    let mut asking = retrier.call(CallOptions::new(), at(1_000));
    assert_eq!(delay(asking.poll(at(1_000))), ms(100));
    assert!(is_send(asking.poll(at(1_100))));
    assert_eq!(delay(forgotten.poll(at(1_600))), ms(500));
    assert!(is_send(forgotten.poll(at(2_100))));
}

#[test]
fn a_long_pause_runs_on_while_the_system_sleeps() {
    let paused_after = |hint: &str, slept: i64| {
        let retrier = retrier("{}");
        drop(answered(&retrier, Reply::response(429, &[("Retry-After", hint)], b""), at(0)));
        retrier
            .usage(Now::from_nanos(10_000_000_000, NOON + (10 + slept) * 1_000_000_000))
            .paused_for
    };
    assert_eq!(paused_after("3000", 8 * 3_600), None);
    assert_eq!(paused_after("3000", 600), Some(ms(2_390_000)));
    // A clock that is set ends nothing, and a short pause is waited out in any case.
    assert_eq!(paused_after("3000", 50 * 365 * 86_400), Some(ms(2_990_000)));
    assert_eq!(paused_after("60", 8 * 3_600), Some(ms(50_000)));
}

#[test]
fn a_bucket_keeps_what_has_refilled_when_its_limits_are_set_again_or_restored() {
    let policy =
        Policy::from_json(r#"{"rate_limit": {"requests": 1, "per_ms": 10000, "burst": 1}}"#)
            .unwrap();
    for is_restored in [false, true] {
        let (mut retrier, mut sends) = (Retrier::new(policy.clone(), 1), 0);
        for now in (0..600).map(|second| at(second * 1_000)) {
            match is_restored {
                true => {
                    retrier = Retrier::restore(policy.clone(), 1, retrier.save(now), now).unwrap()
                }
                false => retrier.set_limits(&policy, now),
            }
            sends += u32::from(is_send(first_step(&retrier, now)));
        }
        assert_eq!(sends, 55);
    }
}

#[test]
fn a_labelled_key_keeps_a_count_that_was_set_until_the_month_ends() {
    let retrier = retrier("{}");
    retrier.key("tenant").set_month_count(500, at(0));
    let restored = Retrier::restore(Policy::expand(), 1, retrier.save(at(0)), at(0)).unwrap();
    for retrier in [retrier, restored] {
        assert_eq!(retrier.usage(at(DAY)).keys, 1);
        assert_eq!(retrier.key("tenant").usage(at(DAY)).month_count, 500);
        assert_eq!(retrier.usage(at(17 * DAY)).keys, 0);
    }
}

#[test]
fn a_request_that_could_never_be_sent_does_not_close_the_breaker() {
    let retrier = retrier(r#"{"breaker": {"failures": 2, "open_ms": 1000}}"#);
    (0..2).for_each(|_| drop(answered(&retrier, Reply::status(503), at(0))));
    drop(answered(&retrier, Failure::Permanent.into(), at(1_000)));
    drop(answered(&retrier, Reply::status(503), at(1_001)));
    assert_eq!(stop(first_step(&retrier, at(1_002))).reason(), StopReason::CircuitOpen);
}

#[test]
fn a_probe_lifts_nothing_if_another_pausing_reply_came_meanwhile() {
    let retrier = retrier(r#"{"attempt_timeout_ms": 900000}"#);
    let for_a_day = Reply::response(429, &[("Retry-After", "86400")], b"");
    let mut straggler = in_flight(&retrier, at(0));
    drop(answered(&retrier, for_a_day, at(0)));
    let mut probe = in_flight(&retrier, at(300_000));
    straggler.handle_reply(1, for_a_day, at(300_001)).unwrap();
    probe.handle_reply(1, Reply::status(200), at(300_002)).unwrap();
    assert_eq!(stop(first_step(&retrier, at(300_003))).reason(), StopReason::WaitTooLong);
}

#[test]
fn a_dropped_or_forgotten_trial_frees_the_breaker() {
    let retrier = retrier(r#"{"breaker": {"failures": 1, "open_ms": 1000}}"#);
    drop(answered(&retrier, Reply::status(503), at(0)));
    drop(in_flight(&retrier, at(1_000)));
    let _forgotten = in_flight(&retrier, at(1_000));
    assert_eq!(stop(first_step(&retrier, at(180_999))).retry_in(), Some(ms(1)));
    assert!(is_send(first_step(&retrier, at(181_000))));
}

#[test]
fn a_success_breaks_a_run_of_failures() {
    let retrier = retrier(r#"{"breaker": {"failures": 2, "open_ms": 1000}, "retry_budget": null}"#);
    for status in [503, 200, 503, 200, 503, 503] {
        drop(answered(&retrier, Reply::status(status), at(0)));
    }
    assert_eq!(retrier.usage(at(400)).breaker_open_for, Some(ms(600)));
}

#[test]
fn usage_reports_the_keys_figures() {
    let retrier = retrier("{}");
    retrier.set_month_count(500, at(0));
    drop(answered(&retrier, Failure::NotSent.into(), at(0)));
    let mut call = answered(&retrier, Reply::status(503), at(0));
    call.poll(at(3_000));
    call.handle_reply(2, Reply::status(429), at(3_000)).unwrap();
    let mut waiting = retrier.call(CallOptions::new(), at(4_000));
    waiting.poll(at(4_000));

    let usage = retrier.usage(at(4_000));
    assert_eq!((usage.sends, usage.retries, usage.throttles, usage.waiting), (3, 1, 1, 1));
    assert_eq!((usage.room, usage.month_count, usage.month_limit), (Some(57), 502, Some(10_000)));
    assert_eq!((usage.tokens, usage.paused_for), (Some(98.0), Some(ms(4_000))));

    let usage = retrier.usage(at(60_600));
    assert_eq!((usage.room, usage.tokens, usage.paused_for), (Some(59), Some(99.0), None));
    assert_eq!(retrier.usage(at(17 * DAY)).month_count, 0);
}

#[test]
fn a_wall_clock_that_jumps_neither_frees_nor_locks_the_month() {
    let retrier = retrier(r#"{"quota": {"per_month": 1, "enforce": true}}"#);
    let on_day = |day: i64| Now::from_nanos(0, NOON + day * DAY as i64 * 1_000_000);
    drop(in_flight(&retrier, on_day(17)));
    // Back over midnight and forward again: April's count stands.
    assert!(!is_send(first_step(&retrier, on_day(16))));
    assert!(!is_send(first_step(&retrier, on_day(17))));
    // A date set ten years ahead, and then mended, holds the key only until the next 1st.
    drop(in_flight(&retrier, on_day(3_650)));
    assert_eq!(stop(first_step(&retrier, on_day(0))).retry_in(), Some(ms(16 * DAY + DAY / 2)));
}

#[test]
fn spent_quota_holds_the_whole_key_unless_its_rule_says_only_the_scope() {
    for (whole_key, other_goes) in [("", false), (r#", "whole_key": false"#, true)] {
        let rule = format!(r#"{{"status": 429, "action": "quota"{whole_key}}}"#);
        let retrier = retrier(&format!(r#"{{"extends": "http", "rules": [{rule}]}}"#));
        let call = |scope| retrier.call(CallOptions::new().scope(scope), at(0));
        let mut spender = call("pro");
        spender.poll(at(0));
        let refusal = Reply::response(429, &[("Retry-After", "60")], b"");
        spender.handle_reply(1, refusal, at(0)).unwrap();
        assert_eq!(stop(call("pro").poll(at(0))).reason(), StopReason::QuotaExhausted);
        assert_eq!(is_send(call("flash").poll(at(0))), other_goes, "{rule}");
    }
}

#[test]
fn a_labelled_key_is_kept_until_its_budget_is_full() {
    let retrier = retrier(r#"{"extends": "http", "retry_budget": {"refill_ms": 600000}}"#);
    drop(answered(&retrier.key("tenant"), Failure::NotSent.into(), at(0)));
    assert_eq!([300_000, 600_000].map(|time| retrier.usage(at(time)).keys), [1, 0]);
}

#[test]
fn limits_that_were_set_reach_the_keys_of_later_keys() {
    let retrier = retrier("{}");
    retrier.set_limits(&Policy::from_json(ONE_A_SECOND).unwrap(), at(0));
    assert_eq!(retrier.key("tenant").key("user").usage(at(0)).room, Some(1));
}

#[test]
fn what_a_bucket_spent_is_saved_after_it_has_become_a_window() {
    let retrier = retrier(r#"{"rate_limit": {"requests": 60, "burst": 60}}"#);
    (0..50).for_each(|_| drop(in_flight(&retrier, at(0))));
    retrier.set_limits(&Policy::expand(), at(0));
    let restored = Retrier::restore(Policy::expand(), 1, retrier.save(at(0)), at(0)).unwrap();
    assert_eq!(restored.usage(at(0)).room, Some(10));
}

#[test]
fn a_reply_with_an_old_time_does_not_rest_a_call_past_its_deadline() {
    let retrier = retrier(crate::HTTP);
    let mut call = retrier.call(CallOptions::new().deadline(ms(10_000)), at(0));
    assert!(is_send(call.poll(at(0))));
    retrier.usage(at(8_000));
    call.handle_reply(1, Reply::response(429, &[("Retry-After", "5")], b""), at(1_000)).unwrap();
    assert_eq!(delay(call.poll(at(8_000))), ms(2_000));
}

#[test]
fn a_write_that_is_redirected_is_no_failure_of_the_server() {
    let retrier = retrier(r#"{"extends": "http", "breaker": {"failures": 1, "open_ms": 1000}}"#);
    let post = redial::Request::new("POST", "https://api.example.test/forms");
    for _ in 0..2 {
        let mut call = retrier.call(CallOptions::new().describe(retrier.policy(), &post), at(0));
        assert!(is_send(call.poll(at(0))));
        call.handle_reply(1, Reply::status(302), at(0)).unwrap();
        assert_eq!(stop(call.poll(at(0))).reason(), StopReason::OutcomeUnknown);
    }
}
