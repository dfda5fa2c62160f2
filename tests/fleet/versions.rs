//! What each version of the store has left, and a store whose clock steps back.

use crate::server::Server;
use redial::StopReason;
use redis::Commands;

use crate::{LOG, Member, SENDS, STATE, TWO_AN_HOUR, wait_until};

const VERSION_1: &str = include_str!("../fixtures/fleet-v1.json");
const VERSION_2: &str = include_str!("../fixtures/fleet-v2.txt");

/// Each fixture holds a count of 9,003, a pause with 900 s left, and sends made 600 s and 0 s ago.
/// Their clocks are in 2100, so they also show a store whose clock has stepped back.
#[track_caller]
fn assert_opens_whole_and_runs_on(server: &Server) {
    let member = Member::new(&server.url(), TWO_AN_HOUR);
    let paused = member.succeed().unwrap_err();
    assert_eq!(paused.reason(), StopReason::WaitTooLong);
    assert!((780..=900).contains(&paused.retry_in().unwrap().as_secs()), "{paused}");
    assert_eq!(member.driver.usage().month_count, 9_003);
    wait_until(|| member.succeed().unwrap_err().retry_in().unwrap().as_secs() < 898);

    member.driver.lift_pause();
    let queued = Member::new(&server.url(), TWO_AN_HOUR).succeed().unwrap_err();
    assert!((2_800..3_000).contains(&queued.retry_in().unwrap().as_secs()), "{queued}");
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

fn load(server: &Server, entries: &str) {
    entries.lines().for_each(|entry| server.run(&format!("XADD {LOG} {entry}")));
}

#[test]
fn versions_2_and_3_open_whole() {
    for entries in [VERSION_2, include_str!("../fixtures/fleet-v3.txt")] {
        let server = Server::start();
        load(&server, entries);
        assert_opens_whole_and_runs_on(&server);
    }
}

#[test]
fn what_version_2_learned_and_took_in_from_version_1_is_kept() {
    let server = Server::start();
    load(&server, VERSION_2);
    let post = r#"{"member": 7, "report": {"news": {"lifts_pauses": true},
        "lessons": [{"scope": 0, "rate": 0.5, "in_flight": 3, "left_ns": 500000000000}]},
        "earlier": {"written_us": 2, "month_count": 50, "pausing_replies": 0, "pause": {"scope": 0, "throttle_ns": 0, "quota_ns": 0}}}"#;
    // Two members noticed the same change.
    load(&server, &format!("* version 2 post {}\n", post.replace([' ', '\n'], "")).repeat(2));
    let member = Member::new(&server.url(), TWO_AN_HOUR);
    member.succeed().unwrap();
    let usage = member.driver.usage();
    assert_eq!((usage.month_count, usage.learned_in_flight), (9_054, Some(3)));
}
