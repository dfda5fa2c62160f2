//! What members of one fleet share, and for how long the store keeps it.

use std::time::Duration;

use redial::{Failure, StopReason};
use redial_fleet_tests::Server;
use redis::Commands;

use crate::{Member, SENDS, STATE, wait_until};

const TWO_AN_HOUR: &str = r#"{"rate_limit": {"requests": 2, "per_ms": 3600000, "margin": 0}}"#;

#[test]
fn the_rate_limit_is_shared_by_name() {
    let server = Server::start();
    let member = |name| Member::named(&server.url(), name, TWO_AN_HOUR);
    member("crawler").succeed().unwrap();
    member("crawler").succeed().unwrap();
    let stop = member("crawler").succeed().unwrap_err();
    assert_eq!((stop.reason(), stop.attempts()), (StopReason::Deadline, 0));
    assert!((3_500..=3_600).contains(&stop.retry_in().unwrap().as_secs()));

    for name in ["crawler:state", "Crawler", "a b\r\nFLUSHALL\r\n*"] {
        let other = member(name);
        assert_eq!((other.succeed(), other.said()), (Ok(()), vec![]));
    }
    assert_eq!(server.connect().keys::<_, Vec<String>>("*").unwrap().len(), 8);
}

#[test]
fn the_months_count_is_shared_and_leaves_out_what_was_not_sent() {
    let server = Server::start();
    let [one, two] = [(); 2]
        .map(|()| Member::new(&server.url(), r#"{"quota": {"per_month": 100, "enforce": true}}"#));
    one.driver.set_month_count(98);
    two.call(Err(Failure::NotSent)).unwrap_err();
    two.succeed().unwrap();
    assert_eq!(two.driver.usage().month_count, 99);
    one.succeed().unwrap();
    assert_eq!(two.succeed().unwrap_err().reason(), StopReason::QuotaExhausted);
    one.driver.set_month_count(0);
    two.succeed().unwrap();
}

#[test]
fn a_long_pause_stops_every_member_until_it_is_lifted_or_probed() {
    let server = Server::start();
    let member = |policy| Member::new(&server.url(), policy);
    let throttle = || member("{}").call(Ok((429, "86400"))).unwrap_err();

    throttle();
    let stop = member("{}").succeed().unwrap_err();
    assert_eq!((stop.reason(), stop.attempts()), (StopReason::WaitTooLong, 0));
    member("{}").driver.lift_pause();
    member("{}").succeed().unwrap();

    assert_eq!(throttle().attempts(), 1);
    let prober = member(r#"{"probe_ms": 20}"#);
    wait_until(|| prober.succeed().is_ok());
    member("{}").succeed().unwrap();
}

#[test]
fn the_log_expires_after_a_span_and_the_count_after_its_month() {
    let server = Server::start();
    let member = Member::new(
        &server.url(),
        r#"{"rate_limit": {"per_ms": 200}, "quota": {"per_month": 1, "enforce": true}}"#,
    );
    member.succeed().unwrap();
    wait_until(|| !server.connect().exists::<_, bool>(SENDS).unwrap());

    let month_left = member.succeed().unwrap_err().retry_in().unwrap();
    let lifetime = Duration::from_millis(server.connect().pttl(STATE).unwrap());
    assert!((month_left..month_left + Duration::from_secs(2 * 86_400)).contains(&lifetime));
}

/// The fixture's clock is in 2100, so this also shows a store whose clock has stepped back.
#[test]
fn version_1_opens_whole_and_its_clock_runs_on() {
    let server = Server::start();
    let mut store = server.connect();
    let () = store.set(STATE, include_str!("../../../fixtures/fleet-v1.json")).unwrap();
    let () = store.rpush(SENDS, &[4_102_444_200_000_000_u64, 4_102_444_800_000_000]).unwrap();

    let member = Member::new(&server.url(), TWO_AN_HOUR);
    let paused = member.succeed().unwrap_err();
    assert_eq!(
        (paused.reason(), paused.retry_in()),
        (StopReason::WaitTooLong, Some(Duration::from_secs(900)))
    );
    assert_eq!(member.driver.usage().month_count, 9_003);
    wait_until(|| member.succeed().unwrap_err().retry_in() < paused.retry_in());

    member.driver.lift_pause();
    let queued = member.succeed().unwrap_err();
    assert!((2_900..3_000).contains(&queued.retry_in().unwrap().as_secs()), "{queued}");
    assert_eq!(member.said(), [""; 0]);
}
