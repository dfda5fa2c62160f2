//! The attempt machine, on a virtual clock. The wire table plays it through each driver.

use std::time::Duration;

use redial::attempt::{Exchange, Next, Response, Sending};
use redial::redirect::MAX_HOPS;
use redial::{CallOptions, Failure, MAX_RESENDS, Now, Policy, Request, Retrier, Step, StopReason};

const API: &str = "https://api.example.com/a";
const CDN: &str = "https://cdn.example.com/b";

fn at(seconds: u64) -> Now {
    Now::from_nanos(0, 0) + Duration::from_secs(seconds)
}

/// An exchange whose first attempt was sent at 0, and has 60 s.
fn sent(method: &str, options: CallOptions, sending: Sending) -> Exchange {
    sent_on(&Retrier::new(Policy::http(), 1), method, options, sending)
}

fn sent_on(retrier: &Retrier, method: &str, options: CallOptions, sending: Sending) -> Exchange {
    let options = options.attempt_timeout(Duration::from_secs(60));
    let mut exchange = Exchange::new(retrier, options, &Request::new(method, API), sending, at(0));
    assert!(matches!(exchange.poll(at(0)), Next::Step(Step::Send { .. })));
    exchange
}

fn plain(method: &str) -> Exchange {
    sent(method, CallOptions::new(), Sending::default())
}

fn whole(status: u16) -> Response<'static> {
    Response { status, headers: &(), body: b"", more: false, redirect: None }
}

fn moved(status: u16, from: &'static str, to: &'static str) -> Response<'static> {
    Response { redirect: Some((from, to)), ..whole(status) }
}

fn stop(next: Next) -> (StopReason, Option<Failure>, bool) {
    let Next::Step(Step::Stop(stop)) = next else { panic!("{next:?} is no stop") };
    (stop.reason(), stop.failure(), stop.may_have_run())
}

#[test]
fn what_a_hop_drops_stays_dropped() {
    let mut exchange = plain("POST");
    exchange.response(moved(303, API, API), at(1));
    exchange.response(moved(302, API, CDN), at(2));
    let Next::Follow { hop, timeout } = exchange.response(moved(307, CDN, CDN), at(3)) else {
        panic!("not followed");
    };
    assert!(hop.as_get && hop.other_origin && timeout.as_secs() == 57);
    assert!(hop.keeps("Range") && !hop.keeps("Content-Type") && !hop.keeps("Cookie"));
    assert_eq!(exchange.refused(true, at(3)), Next::Resend { hop, timeout });
}

#[test]
fn hops_and_resends_are_bounded() {
    let mut exchange = plain("GET");
    let follows =
        |_: &u32| matches!(exchange.response(moved(307, API, API), at(0)), Next::Follow { .. });
    assert_eq!((0..99).take_while(follows).count(), MAX_HOPS as usize);

    let mut exchange = plain("POST");
    let resends = |_: &u32| matches!(exchange.refused(true, at(0)), Next::Resend { .. });
    assert_eq!((0..99).take_while(resends).count(), MAX_RESENDS as usize);
}

#[test]
fn a_declined_hop_leaves_no_trace() {
    let mut exchange = plain("POST");
    assert!(matches!(exchange.response(moved(307, API, API), at(0)), Next::Follow { .. }));
    exchange.decline();
    let end = stop(exchange.response(moved(307, API, API), at(0)));
    assert_eq!(end, (StopReason::Rejected, None, false));

    let mut exchange = plain("POST");
    exchange.response(moved(303, API, CDN), at(0));
    exchange.decline();
    let end = stop(exchange.response(whole(404), at(0)));
    assert_eq!(end, (StopReason::Rejected, None, false));
}

#[test]
fn a_one_shot_body_goes_once() {
    let once =
        || sent("PUT", CallOptions::new(), Sending { one_shot_body: true, follow_none: false });
    assert_eq!(stop(once().response(moved(307, API, API), at(0))).0, StopReason::Rejected);
    let unsent = (StopReason::AttemptsExhausted, Some(Failure::NotSent), false);
    assert_eq!(stop(once().refused(true, at(0))), unsent);

    let mut as_get = once();
    assert!(matches!(as_get.response(moved(303, API, API), at(0)), Next::Follow { .. }));
    assert!(matches!(as_get.refused(true, at(0)), Next::Resend { .. }));
}

#[test]
fn doubt_allows_a_resend_only_of_what_is_idempotent() {
    let interrupted = Some(Failure::Interrupted);
    let end = stop(plain("POST").refused(false, at(0)));
    assert_eq!(end, (StopReason::OutcomeUnknown, interrupted, true));

    let mut get = sent("GET", CallOptions::new().max_attempts(1), Sending::default());
    assert!(matches!(get.refused(false, at(0)), Next::Resend { .. }));
    let end = stop(get.failure(Failure::NotSent, at(0)));
    assert_eq!(end, (StopReason::AttemptsExhausted, interrupted, true));

    let mut unseen = plain("POST");
    unseen.redirected(303, "", "");
    assert_eq!(stop(unseen.refused(true, at(0))).0, StopReason::OutcomeUnknown);
}

#[test]
fn progress_restarts_the_timeout_within_the_deadline() {
    let options = CallOptions::new().deadline(Duration::from_secs(200));
    let mut exchange = sent("PUT", options, Sending::default());
    let mut left = |moved, now| exchange.progress(at(moved), at(now)).as_secs();
    assert_eq!([left(0, 10), left(50, 60), left(20, 100), left(110, 110)], [50, 50, 10, 60]);
    assert_eq!([left(170, 170), left(999, 180), left(200, 200)], [30, 20, 0]);

    let mut exchange = plain("PUT");
    exchange.progress(at(50), at(60));
    assert!(matches!(exchange.poll(at(109)), Next::Step(Step::InFlight { .. })));
    assert_eq!(exchange.response(whole(200), at(109)), Next::Step(Step::Done));
}

#[test]
fn an_upload_that_moves_stays_the_breakers_only_trial() {
    let retrier =
        crate::retrier(r#"{"extends": "http", "breaker": {"failures": 1, "open_ms": 1}}"#);
    let send = |now| {
        let request = Request::new("PUT", API);
        let mut exchange =
            Exchange::new(&retrier, CallOptions::new(), &request, Sending::default(), now);
        (exchange.poll(now), exchange)
    };
    send(at(0)).1.response(whole(500), at(0));
    let (_, mut trial) = send(at(1));
    trial.progress(at(50), at(50));
    assert_eq!(stop(send(at(70)).0).0, StopReason::CircuitOpen);
    trial.response(whole(200), at(80));
    assert!(matches!(send(at(80)).0, Next::Step(Step::Send { .. })));
}

#[test]
fn the_look_at_a_body_has_five_seconds_in_all() {
    let unfinished = Response { body: b"{", more: true, ..whole(404) };
    let read = |seconds| Next::Read { wait: Duration::from_secs(seconds) };
    let mut exchange = plain("GET");
    assert_eq!(exchange.response(unfinished, at(10)), read(5));
    assert_eq!(exchange.response(unfinished, at(13)), read(2));
    assert_eq!(stop(exchange.response(unfinished, at(15))).0, StopReason::Rejected);
    assert_eq!(plain("GET").response(unfinished, at(59)), read(1));
}

#[test]
fn another_origin_holds_nothing_whoever_followed() {
    let policy = r#"{"extends": "http", "rules": [{"status": 429, "action": "throttle", "whole_key": true}]}"#;
    let refusal = Response { headers: &[("Retry-After", "3600")], ..whole(429) };
    for by_client in [false, true] {
        let retrier = Retrier::new(Policy::from_json(policy).unwrap(), 1);
        let get = || sent_on(&retrier, "GET", CallOptions::new(), Sending::default());
        let mut exchange = get();
        match by_client {
            true => exchange.redirected(302, API, CDN),
            false => drop(exchange.response(moved(302, API, CDN), at(0))),
        }
        assert_eq!(stop(exchange.response(refusal, at(0))).0, StopReason::WaitTooLong);
        assert_eq!(get().response(whole(200), at(0)), Next::Step(Step::Done));
    }
}

#[test]
fn an_ended_call_keeps_its_answer() {
    let mut exchange = plain("GET");
    exchange.cancel(at(1));
    assert_eq!(exchange.progress(at(1), at(1)), Duration::ZERO);
    let answers = [exchange.response(moved(302, API, API), at(1)), exchange.refused(true, at(1))];
    assert_eq!(answers.map(|next| stop(next).0), [StopReason::Cancelled; 2]);
}
