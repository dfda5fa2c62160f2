//! What each version of the store has left, and a store whose clock steps back.

use crate::server::Server;
use redial::{CallOptions, FleetHealth, StopReason};
use redis::Commands;

use crate::{LOG, Member, SENDS, STATE, wait_until};

const TWO_AN_HOUR: &str = r#"{"rate_limit": {"requests": 2, "per_ms": 3600000, "margin": 0}}"#;
const VERSION_1: &str = include_str!("../fixtures/fleet-v1.json");

/// Both fixtures hold a count of 9,003, a pause with 900 s left, and sends made 600 s and 0 s ago.
/// Their clocks are in 2100, so they also show a store whose clock has stepped back.
#[track_caller]
fn assert_opens_whole_and_runs_on(server: &Server) {
    let member = Member::new(&server.url(), TWO_AN_HOUR);
    let paused = member.succeed().unwrap_err();
    assert_eq!(paused.reason(), StopReason::WaitTooLong);
    assert!((870..=900).contains(&paused.retry_in().unwrap().as_secs()), "{paused}");
    assert_eq!(member.driver.usage().month_count, 9_003);
    wait_until(|| member.succeed().unwrap_err().retry_in().unwrap().as_secs() < 898);

    member.driver.lift_pause();
    let queued = Member::new(&server.url(), TWO_AN_HOUR).succeed().unwrap_err();
    assert!((2_900..3_000).contains(&queued.retry_in().unwrap().as_secs()), "{queued}");
    assert_eq!(member.said(), [""; 0]);
}

#[test]
fn version_1_opens_whole_and_is_left_as_it_is() {
    let server = Server::start();
    let mut store = server.connect();
    let () = store.set(STATE, VERSION_1).unwrap();
    let () = store.rpush(SENDS, &[4_102_444_200_000_000_u64, 4_102_444_800_000_000]).unwrap();
    assert_opens_whole_and_runs_on(&server);
    assert_eq!((store.get(STATE), store.llen(SENDS)), (Ok(VERSION_1.to_owned()), Ok(2)));
}

#[test]
fn version_2_opens_whole() {
    let server = Server::start();
    for line in include_str!("../fixtures/fleet-v2.txt").lines() {
        let fields: Vec<_> = line.split(' ').collect();
        redis::cmd("XADD").arg(LOG).arg(fields).exec(&mut server.connect()).unwrap();
    }
    assert_opens_whole_and_runs_on(&server);
}

#[test]
fn a_process_of_version_1_is_reported_and_its_count_and_pause_are_taken_in() {
    let server = Server::start();
    let write = |clock_us: u64, count: &str, replies: &str| {
        let state = VERSION_1.replacen("4102444800000000", &clock_us.to_string(), 1);
        let state = state
            .replace("9003", count)
            .replace(r#"replies":1"#, &format!(r#"replies":{replies}"#));
        server.connect().set::<_, _, ()>(STATE, state).unwrap();
    };
    write(4_102_444_800_000_000, "100", "1");
    let members = [(); 2].map(|()| Member::new(&server.url(), "{}"));
    members[0].driver.lift_pause();
    members[1].succeed().unwrap();

    write(4_102_444_801_000_000, "150", "2");
    wait_until(|| members.iter().all(|member| member.driver.usage().month_count == 151));
    assert!(matches!(members[1].driver.usage().fleet, Some(FleetHealth::Mismatched { .. })));
    assert!(matches!(&members[1].said()[..], [said] if said.contains("earlier release")));
    assert_eq!(members[0].count_successes(CallOptions::new()), 0);
}
