//! What members of one fleet share, and for how long the store keeps it.

use std::time::Duration;

use crate::server::{Server, distant};
use redial::driver::{Driver, Failed, now};
use redial::{
    CallOptions, Failure, FleetHealth, Policy, Request, Retrier, Step, StopReason, WaitReason,
};
use redis::Commands;

use crate::{LOG, Member, OK, TWO_AN_HOUR, WAIT_A_DAY, wait_until};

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
    assert_eq!(server.connect().keys::<_, Vec<String>>("*").unwrap().len(), 4);
}

#[test]
fn the_months_count_is_shared_and_leaves_out_what_was_not_sent() {
    let server = Server::start();
    let [one, two] = [(); 2]
        .map(|()| Member::new(&server.url(), r#"{"quota": {"per_month": 100, "enforce": true}}"#));
    one.driver.set_month_count(98);
    two.call(CallOptions::new(), Err(Failure::NotSent)).unwrap_err();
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
    let throttle = || member("{}").call(CallOptions::new(), WAIT_A_DAY).unwrap_err();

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
fn the_log_stays_short_and_expires_after_its_month() {
    const POLICY: &str = r#"{"rate_limit": [{"requests": 1000, "per_ms": 3600000}, {"requests": 1, "per_ms": 3600000, "burst": 905}]}"#;
    let server = Server::start();
    let [idle, busy] = [(); 2].map(|()| Member::new(&server.url(), POLICY));
    idle.succeed().unwrap();
    (0..900).for_each(|_| busy.succeed().unwrap());
    assert!((1..500).contains(&server.run::<u32>(&format!("XLEN {LOG}"))));

    // One that fell behind the log's start, and a newcomer, both go on from a summary.
    idle.succeed().unwrap();
    let newcomer = Member::new(&server.url(), POLICY);
    assert_eq!(newcomer.count_successes(CallOptions::new()), 3);
    assert_eq!((newcomer.driver.usage().month_count, idle.said()), (905, vec![]));
    let lifetime = Duration::from_millis(server.connect().pttl(LOG).unwrap());
    assert!((86_000..33 * 86_400).contains(&lifetime.as_secs()));
}

#[test]
fn a_restored_count_and_pause_join_the_fleet() {
    let server = Server::start();
    let other = Member::new(&server.url(), "{}");
    other.succeed().unwrap();
    let before = Driver::default();
    before.set_month_count(8_999);
    let throttle = |_| Ok::<_, Failed<()>>((429, [("Retry-After", "86400")], ""));
    before.run(CallOptions::new(), throttle).unwrap_err();
    let saved = before.retrier().save(now());

    for _ in 0..2 {
        let restored = Retrier::restore(Policy::default(), 1, &saved, now()).unwrap();
        let driver = Driver::from(restored).fleet(&server.url(), "crawler").unwrap();
        assert_eq!(driver.usage().month_count, 9_000);
    }
    assert_eq!(other.succeed().unwrap_err().reason(), StopReason::WaitTooLong);
}

#[test]
fn policies_that_differ_are_reported_and_the_stricter_holds() {
    let server = Server::start();
    let strict = Member::new(&server.url(), TWO_AN_HOUR);
    strict.succeed().unwrap();
    for policy in [r#"{"rate_limit": {"requests": 500}}"#, r#"{"rate_limit": null}"#] {
        let lax = Member::new(&server.url(), policy);
        assert!(lax.count_successes(CallOptions::new()) <= 1);
        assert!(matches!(&lax.said()[..], [said] if said.contains("different limits")));
    }
    let usage = strict.driver.usage();
    assert!(matches!(usage.fleet, Some(FleetHealth::Mismatched { .. })));
    assert_eq!(usage.month_count, 2);
}

#[test]
fn a_limit_that_is_changed_live_changes_for_the_fleet() {
    let server = Server::start();
    let member = Member::new(&server.url(), TWO_AN_HOUR);
    assert_eq!(member.count_successes(CallOptions::new()), 2);
    let five = Policy::from_json(TWO_AN_HOUR.replace('2', "5")).unwrap();
    member.driver.retrier().set_limits(&five, now());
    assert_eq!((member.count_successes(CallOptions::new()), member.said()), (3, vec![]));
}

#[test]
fn cost_is_shared_and_corrected() {
    const TOKENS: &str = r#"{"rate_limit": {"cost": 1000, "per_ms": 3600000}}"#;
    let server = Server::start();
    let [one, two] = [(); 2].map(|()| Member::new(&server.url(), TOKENS));
    let retrier = one.driver.retrier();
    let mut call = retrier.call(CallOptions::new().cost(800), now());
    wait_until(|| matches!(call.poll(now()), Step::Send { .. }));
    call.handle_reply(1, redial::Reply::status(200), now()).unwrap();
    assert_eq!(one.driver.usage().month_count, 1);
    assert_eq!(two.count_successes(CallOptions::new().cost(100)), 2);

    retrier.correct_cost(call.charge().unwrap(), 300, now());
    assert_eq!(one.driver.usage().month_count, 3);
    wait_until(|| two.driver.usage().held_by.is_none());
    assert_eq!(two.count_successes(CallOptions::new().cost(100)), 5);
}

#[test]
fn each_labelled_key_is_shared_apart_and_no_label_is_stored() {
    let server = Server::start();
    let [one, two] = [(); 2].map(|()| Member::new(&server.url(), TWO_AN_HOUR));
    let key = |label| CallOptions::new().key(label);
    one.call(key("secret-a"), OK).unwrap();
    assert_eq!(
        [key("secret-a"), key("secret-b"), CallOptions::new()].map(|it| two.count_successes(it)),
        [1, 2, 2]
    );
    let names = server.connect().keys::<_, Vec<String>>("*").unwrap();
    assert!(names.len() == 3 && !names.concat().contains("secret"), "{names:?}");
}

#[test]
fn a_scope_s_pause_holds_that_scope_alone_in_every_member() {
    let server = Server::start();
    let [one, two] = [(); 2].map(|()| Member::new(&server.url(), r#"{"extends": "http"}"#));
    let scope = |label| CallOptions::new().scope(label);
    one.call(scope("search"), Ok((429, "110"))).unwrap_err();
    one.tell_the_store();
    let stop = two.call(scope("search"), OK).unwrap_err();
    assert_eq!((stop.attempts(), stop.held_by()), (0, Some(WaitReason::Pause)));
    std::thread::scope(|threads| {
        let send = |_| Ok::<_, Failed<()>>((200, (), ""));
        let (driver, held) = (&two.driver, scope("search").max_attempts(1));
        let waiter = threads.spawn(move || driver.run(held, send).unwrap());
        wait_until(|| two.driver.usage().waiting == 1);
        two.call(scope("core"), OK).unwrap();
        assert!(!waiter.is_finished());
        one.driver.lift_pause();
        wait_until(|| waiter.is_finished());
    });
}

#[test]
fn a_path_s_pause_holds_that_path_alone_in_every_member() {
    let server = Server::start();
    let [one, two] = [(); 2].map(|()| Member::new(&server.url(), r#"{"extends": "http"}"#));
    let get = |url| CallOptions::new().describe(&Policy::http(), &Request::new("GET", url));
    one.call(get("https://a.test/export"), WAIT_A_DAY).unwrap_err();
    one.tell_the_store();
    let stop = two.call(get("https://a.test/export"), OK).unwrap_err();
    assert_eq!((stop.reason(), stop.attempts()), (StopReason::WaitTooLong, 0));
    two.call(get("https://a.test/items"), OK).unwrap();
}

#[test]
fn a_newcomer_starts_from_what_another_has_learned_until_that_ages_out() {
    let server = Server::start();
    let member = |forget_ms: u32| {
        let policy = format!(r#"{{"rate_limit": null, "learn": {{"forget_ms": {forget_ms}}}}}"#);
        Member::named(&server.url(), &forget_ms.to_string(), &policy)
    };
    let refusal = r#"{"_tag": "FetchConcurrencyLimitExceeded", "maxConcurrency": 2}"#;
    let newcomer_s_cap = |forget_ms| {
        let newcomer = member(forget_ms);
        newcomer.succeed().unwrap();
        newcomer.driver.usage().learned_in_flight
    };
    for forget_ms in [600_000, 2_000] {
        let learner = member(forget_ms);
        let reply = |attempt: redial::driver::Attempt| {
            // As with any real request, the store hears of the send before its reply comes.
            learner.tell_the_store();
            let (status, body) = if attempt.number == 1 { (429, refusal) } else { (200, "") };
            Ok::<_, Failed<()>>((status, [("Retry-After", "0")], body))
        };
        learner.driver.run(CallOptions::new(), reply).unwrap();
    }
    wait_until(|| newcomer_s_cap(2_000).is_none());
    assert_eq!(newcomer_s_cap(600_000), Some(2));
}

#[test]
fn distant_members_that_all_ask_at_once_keep_the_limit() {
    const POLICY: &str = r#"{"rate_limit": {"requests": 60, "per_ms": 3600000}}"#;
    let server = Server::start();
    let members =
        [(); 12].map(|()| Member::new(&distant(&server, Duration::from_millis(10)), POLICY));
    let sends = || members.iter().map(|member| member.driver.usage().sends).sum::<u64>();
    wait_until(|| {
        std::thread::scope(|scope| {
            for member in &members {
                scope.spawn(|| member.count_successes(CallOptions::new()));
            }
        });
        // A grant that a busy machine lets expire comes back after the others have given up.
        sends() >= 60
    });
    assert_eq!(sends(), 60);
    assert!(members.iter().all(|member| member.said().is_empty()));
}

#[test]
fn a_grant_that_is_not_used_in_time_is_void_and_goes_back() {
    let server = Server::start();
    let [dawdler, other] = [(); 2].map(|()| Member::new(&server.url(), TWO_AN_HOUR));
    let mut call = dawdler.driver.retrier().call(CallOptions::new(), now());
    assert!(matches!(call.poll(now()), Step::Wait { .. }));
    call.wake_with(std::task::Waker::noop());
    assert_eq!(dawdler.driver.usage().month_count, 0);
    wait_until(|| other.succeed().is_ok() && other.driver.usage().sends == 2);
    assert!(!matches!(call.poll(now()), Step::Send { .. }));
}

#[test]
fn a_thousand_names_share_one_connection() {
    let server = Server::start();
    let members: Vec<_> =
        (0..1000).map(|name| Member::named(&server.url(), &name.to_string(), "{}")).collect();
    members.iter().for_each(|member| member.succeed().unwrap());
    assert!(members.iter().all(|it| it.driver.usage().month_count == 1 && it.said().is_empty()));

    let clients = || server.run::<String>("CLIENT LIST").lines().count();
    wait_until(|| clients() == 2);
    drop(members);
    wait_until(|| clients() == 1);
}
