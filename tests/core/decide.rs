//! `decide`, which keeps no state.

use std::collections::BTreeSet;

use redial::{
    CallOptions, Decision, Failure, Policy, Reply, ReplyError, Situation, Step, StopReason, decide,
};

use crate::{answered, at, ms, retrier};

#[test]
fn it_agrees_with_a_call_on_every_status_and_failure() {
    let policy = Policy::expand();
    let failures = [Failure::NotSent, Failure::Permanent, Failure::TimedOut, Failure::Interrupted];
    let tagged = (200..600).map(|status| Reply::response(status, &(), br#"{"_tag":"Some"}"#));
    for reply in (200..600).map(Reply::status).chain(tagged).chain(failures.map(Reply::from)) {
        let step = answered(&redial::Retrier::new(policy.clone(), 1), reply, at(0)).poll(at(0));
        match (decide(&policy, reply, &Situation::new(1, at(0), 1)).unwrap(), step) {
            (Decision::Done, Step::Done) | (Decision::Retry(_), Step::Wait { .. }) => {}
            (Decision::Stop(decided), Step::Stop(called)) => assert_eq!(decided, called),
            disagreement => panic!("{reply:?}: {disagreement:?}"),
        }
    }
}

#[test]
fn it_measures_the_deadline_from_the_start_and_the_capture_from_the_send() {
    let mut situation = Situation::new(2, at(30_000), 1);
    (situation.started, situation.sent) = (at(0), at(20_000));
    situation.options = CallOptions::new().deadline(ms(39_999));
    let stop = |reply| match decide(&Policy::expand(), reply, &situation) {
        Ok(Decision::Stop(stop)) => (stop.reason(), stop.retry_in()),
        other => panic!("{other:?}"),
    };
    assert_eq!(stop(Reply::status(529)), (StopReason::Deadline, Some(ms(5_000))));
    assert_eq!(stop(Failure::Interrupted.into()), (StopReason::OutcomeUnknown, Some(ms(145_000))));
}

#[test]
fn seeds_spread_the_wait_over_its_whole_range_and_each_repeats() {
    let policy = Policy::expand();
    let wait = |seed| match decide(&policy, Reply::status(529), &Situation::new(1, at(0), seed)) {
        Ok(Decision::Retry(retry)) => retry.delay(),
        other => panic!("{other:?}"),
    };
    let waits: BTreeSet<_> = (0..500).map(wait).collect();
    assert_eq!(waits.len(), 500);
    assert!((ms(5_000)..ms(5_050)).contains(waits.first().unwrap()));
    assert!((ms(6_200)..=ms(6_250)).contains(waits.last().unwrap()));
    assert_eq!(wait(7), wait(7));
}

#[test]
fn it_refuses_what_is_no_reply_to_an_attempt() {
    let decide = |status, attempt| {
        decide(&Policy::http(), Reply::status(status), &Situation::new(attempt, at(0), 1))
    };
    assert_eq!(decide(100, 1), Err(ReplyError::NotFinal { status: 100 }));
    assert_eq!(decide(200, 0), Err(ReplyError::NotInFlight { attempt: 0 }));
}

#[test]
fn a_backoff_of_zero_stays_zero_however_it_grows() {
    let policy =
        retrier(r#"{"max_attempts": 1000000, "backoff": {"initial_ms": 0, "factor": 1000}}"#);
    let decision =
        decide(policy.policy(), Failure::NotSent.into(), &Situation::new(999_999, at(0), 1));
    assert!(matches!(decision, Ok(Decision::Retry(retry)) if retry.delay().is_zero()));
}
