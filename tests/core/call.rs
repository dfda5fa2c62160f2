//! One call: its phases, and what early, late and stale events do to it.

use redial::{CallOptions, Failure, MAX_BODY, Phase, Reply, ReplyError, Step, StopReason};

use crate::{answered, at, delay, in_flight, ms, retrier, stop};

#[test]
fn phases_change_at_150_and_155_seconds_and_end_at_180() {
    let mut call = in_flight(&retrier("{}"), at(7));
    for (since_send, expected, until_next) in [
        (0, Phase::Capture, 150_000),
        (149_999, Phase::Capture, 1),
        (150_000, Phase::Classification, 5_000),
        (154_999, Phase::Classification, 1),
        (155_000, Phase::Delivery, 25_000),
        (179_999, Phase::Delivery, 1),
    ] {
        let Step::InFlight { phase, elapsed, delay, .. } = call.poll(at(7 + since_send)) else {
            panic!("not in flight at {since_send}");
        };
        assert_eq!((phase, elapsed, delay), (Some(expected), ms(since_send), ms(until_next)));
    }
    let stop = stop(call.poll(at(180_007)));
    assert_eq!(
        (stop.reason(), stop.failure()),
        (StopReason::OutcomeUnknown, Some(Failure::TimedOut))
    );
}

#[test]
fn without_a_server_deadline_there_is_no_phase() {
    let mut call = in_flight(&retrier(r#"{"extends": "http"}"#), at(0));
    assert!(
        matches!(call.poll(at(1)), Step::InFlight { phase: None, delay, .. } if delay == ms(59_999))
    );
    assert_eq!(stop(call.poll(at(60_000))).retry_in(), None);
}

#[test]
fn a_timeout_under_155_seconds_says_so() {
    for (timeout, expected) in [(154_999, true), (155_000, false)] {
        let step = retrier("{}").call(CallOptions::new().deadline(ms(timeout)), at(0)).poll(at(0));
        assert!(matches!(step, Step::Send { short_timeout, .. } if short_timeout == expected));
    }
}

#[test]
fn retry_in_is_what_is_left_of_155_seconds() {
    for (cancelled, left) in [(0, 155_000), (154_999, 1), (155_000, 0), (170_000, 0)] {
        let mut call = in_flight(&retrier("{}"), at(0));
        call.cancel(at(cancelled));
        assert_eq!(stop(call.poll(at(cancelled))).retry_in(), Some(ms(left)));
    }
}

#[test]
fn a_late_response_counts_until_a_poll_times_the_attempt_out() {
    let mut call = in_flight(&retrier("{}"), at(0));
    call.handle_reply(1, Reply::status(200), at(999_000)).unwrap();
    assert_eq!(call.poll(at(999_000)), Step::Done);

    let mut call = in_flight(&retrier("{}"), at(0));
    let timed_out = call.poll(at(180_000));
    let late = call.handle_reply(1, Reply::status(200), at(180_000));
    assert_eq!(late, Err(ReplyError::NotInFlight { attempt: 1 }));
    assert_eq!(call.poll(at(180_001)), timed_out);
}

#[test]
fn a_refused_reply_changes_nothing() {
    let mut call = in_flight(&retrier("{}"), at(0));
    let before = call.poll(at(5));
    assert_eq!(
        call.handle_reply(2, Reply::status(200), at(900)),
        Err(ReplyError::NotInFlight { attempt: 2 })
    );
    assert_eq!(
        call.handle_reply(1, Reply::status(103), at(900)),
        Err(ReplyError::NotFinal { status: 103 })
    );
    assert_eq!((call.poll(at(5)), call.status()), (before, None));
}

#[test]
fn an_early_poll_waits_out_the_rest_and_time_does_not_run_backwards() {
    let mut call = answered(&retrier("{}"), Reply::status(529), at(1_000));
    let whole = delay(call.poll(at(1_000)));
    assert_eq!(delay(call.poll(at(3_000))), whole - ms(2_000));
    assert_eq!(delay(call.poll(at(0))), whole - ms(2_000));
    assert!(matches!(call.poll(at(1_000) + whole), Step::Send { attempt: 2, .. }));
    assert!(matches!(call.poll(at(1_000) + whole), Step::InFlight { attempt: 2, .. }));
}

#[test]
fn a_clock_that_went_back_costs_a_new_call_none_of_its_deadline() {
    let retrier = retrier("{}");
    drop(in_flight(&retrier, at(900_000)));
    let step = retrier.call(CallOptions::new().deadline(ms(10_000)), at(0)).poll(at(0));
    assert!(matches!(step, Step::Send { timeout, .. } if timeout == ms(10_000)), "{step:?}");
}

#[test]
fn an_ended_call_keeps_its_answer() {
    let mut call = answered(&retrier("{}"), Reply::status(200), at(0));
    call.cancel(at(1));
    assert_eq!((call.poll(at(2)), call.status()), (Step::Done, Some(200)));
}

#[test]
fn a_calls_own_min_attempt_lets_it_retry_close_to_its_deadline() {
    let mut call =
        retrier("{}").call(CallOptions::new().deadline(ms(2_100)).min_attempt(ms(100)), at(0));
    call.poll(at(0));
    call.handle_reply(1, Reply::status(503), at(0)).unwrap();
    assert_eq!(delay(call.poll(at(0))), ms(2_000));
}

#[test]
fn a_stop_keeps_the_last_response_through_a_later_failure() {
    let body = [br#"{"_tag":"ServiceUnavailable"}"#.as_slice(), &[b' '; 2 * MAX_BODY]].concat();
    let mut call = answered(&retrier("{}"), Reply::response(503, &(), &body), at(0));
    call.poll(at(9_000));
    call.handle_reply(2, Failure::Interrupted.into(), at(9_000)).unwrap();
    let stop = stop(call.poll(at(9_000)));
    assert_eq!((stop.status(), stop.tag()), (Some(503), Some("ServiceUnavailable")));
    assert_eq!((stop.body(), stop.attempts()), (&body[..MAX_BODY], 2));
    assert_eq!(call.tag(), stop.tag());
}

#[test]
fn a_stop_explains_itself() {
    let sentence = |reply| {
        stop(answered(&retrier(r#"{"max_attempts": 1}"#), reply, at(0)).poll(at(0))).to_string()
    };
    assert_eq!(
        sentence(Reply::response(401, &(), br#"{"_tag":"Auth\u001b[2J\n"}"#)),
        r"the request would fail again (status 401, Auth\u{1b}[2J\n)"
    );
    assert_eq!(
        sentence(Reply::status(529)),
        "the only attempt failed (status 529); try again in 5s"
    );
    assert_eq!(
        sentence(Failure::Interrupted.into()),
        "the request may have run (the exchange was interrupted); send it again only on purpose, after 2m 35s"
    );
}

#[test]
fn the_types_stay_small_and_cross_threads() {
    fn shareable<T: Send + Sync + 'static>() -> usize {
        size_of::<T>()
    }
    assert!(shareable::<redial::Call>() <= 384);
    assert!(shareable::<Step>() <= 48);
    assert_eq!(
        shareable::<redial::Stop>() + shareable::<redial::Retrier>(),
        2 * size_of::<usize>()
    );
}

#[test]
fn a_303_shows_that_the_request_ran_wherever_it_is_among_the_hops() {
    for (hops, may_have_run) in [([302, 303], true), ([303, 302], true), ([302, 307], false)] {
        let mut call = retrier("{}").call(CallOptions::new().idempotent(true), at(0));
        call.poll(at(0));
        hops.into_iter().for_each(|status| call.redirected(status));
        call.handle_reply(1, Reply::status(404), at(0)).unwrap();
        assert_eq!(stop(call.poll(at(0))).may_have_run(), may_have_run, "{hops:?}");
    }
}
