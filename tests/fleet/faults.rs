//! Stores that are down, slow or damaged, and passwords.

use std::net::TcpListener;
use std::time::Duration;

use crate::server::{Server, distant};
use redial::driver::{Driver, FleetError};
use redial::{CallOptions, FleetHealth, StopReason};
use redis::Commands;

use crate::{LOG, Member, SENDS, STATE, TWO_AN_HOUR, WAIT_A_DAY, wait_until};

#[test]
fn a_store_that_never_answers_leaves_the_local_limits() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let member = Member::new(&format!("redis://{}", silent.local_addr().unwrap()), TWO_AN_HOUR);
    assert_eq!(member.count_successes(CallOptions::new()), 2);
    assert_eq!(member.said(), ["only the local limits hold: the store is too slow"]);
}

#[test]
fn a_store_that_comes_back_empty_is_told_unasked_of_what_it_lost_and_missed() {
    let server = Server::start();
    let (port, member) = (server.port, Member::new(&server.url(), "{}"));
    Member::new(&server.url(), "{}").driver.set_month_count(500);
    member.succeed().unwrap();
    let _held = server.kill();
    member.call(CallOptions::new(), WAIT_A_DAY).unwrap_err();
    assert!(member.said()[0].contains("can't be reached"));

    let server = Server::start_on(port, &[]).unwrap();
    let other = Member::new(&server.url(), "{}");
    wait_until(|| other.driver.usage().paused_for.is_some());
    assert_eq!(other.succeed().unwrap_err().reason(), StopReason::WaitTooLong);
    wait_until(|| member.driver.usage().month_count == 502);
    wait_until(|| member.said().concat().contains("hold again"));
}

#[test]
fn a_connection_that_the_store_closed_is_replaced_quietly() {
    let server = Server::start();
    let member = Member::new(&server.url(), "{}");
    member.succeed().unwrap();
    assert_eq!(member.driver.usage().month_count, 1);
    assert!(server.run::<u32>("CLIENT KILL TYPE normal") >= 1);
    member.succeed().unwrap();
    assert_eq!((member.driver.usage().month_count, member.said()), (2, vec![]));
}

#[test]
fn each_send_counts_once_however_often_connections_break() {
    const POLICY: &str = r#"{"rate_limit": null}"#;
    let server = Server::start();
    let members =
        [(); 4].map(|()| Member::new(&distant(&server, Duration::from_millis(2)), POLICY));
    std::thread::scope(|scope| {
        let callers = members
            .each_ref()
            .map(|member| scope.spawn(|| (0..300).for_each(|_| member.succeed().unwrap())));
        wait_until(|| {
            server.run::<()>("CLIENT KILL TYPE normal");
            callers.iter().all(|caller| caller.is_finished())
        });
    });
    wait_until(|| members.iter().all(|it| it.driver.usage().fleet == Some(FleetHealth::Shared)));
    assert_eq!(Member::new(&server.url(), POLICY).driver.usage().month_count, 1200);
}

#[test]
fn a_damaged_or_newer_entry_is_reported_and_left_alone() {
    for (verb, key, rest, cause) in [
        ("XADD", LOG, "* version 4 other {}", "newer version 4"),
        ("XADD", LOG, r#"* version 2 start {"lim"#, "damaged"),
        ("XADD", LOG, "* a b", "damaged"),
        ("SET", LOG, "no-stream", "wrong type"),
        ("SET", STATE, r#"{"version":7}"#, "newer version 7"),
        ("SET", STATE, r#"{"version":1,"clo"#, "damaged"),
        ("RPUSH", STATE, "a list", "wrong type"),
        ("SET", SENDS, "no-list", "wrong type"),
        ("RPUSH", SENDS, "noon", "not a time"),
    ] {
        let server = Server::start();
        server.run::<()>(&format!("{verb} {key} {rest}"));
        let dump = || [STATE, SENDS, LOG].map(|key| server.run::<Vec<u8>>(&format!("DUMP {key}")));
        let before = dump();

        let member = Member::new(&server.url(), r#"{"rate_limit": {"requests": 1}}"#);
        member.succeed().unwrap();
        member.driver.set_month_count(7);
        let said = member.said();
        assert!(said.len() == 1 && said[0].contains(cause), "{said:?}");
        assert_eq!(dump(), before);
    }
}

#[test]
fn a_cluster_is_refused_at_the_start() {
    let nodes = std::env::temp_dir().join(format!("redial-nodes-{}.conf", std::process::id()));
    let bus = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let options = ["--cluster-enabled", "yes", "--cluster-port", &bus, "--cluster-config-file"];
    let server = Server::start_with(&[&options[..], &[nodes.to_str().unwrap()]].concat());
    let joined = Driver::default().fleet(&server.url(), "crawler");
    std::fs::remove_file(nodes).unwrap();
    assert!(matches!(joined, Err(FleetError::Cluster)));
}

#[test]
fn a_store_that_restarts_from_an_older_snapshot_gets_the_month_back() {
    const POLICY: &str = r#"{"rate_limit": null, "quota": {"per_month": 200, "enforce": true}}"#;
    let file = format!("redial-{}.rdb", std::process::id());
    let folder = std::env::temp_dir();
    let options = ["--dir", folder.to_str().unwrap(), "--dbfilename", &file];
    let server = Server::start_with(&options);
    let (port, veteran) = (server.port, Member::new(&server.url(), POLICY));
    (0..90).for_each(|_| veteran.succeed().unwrap());
    server.run::<()>("SAVE");
    (0..60).for_each(|_| veteran.succeed().unwrap());
    assert_eq!(veteran.driver.usage().month_count, 150);

    let _held = server.kill();
    let server = Server::start_on(port, &options).unwrap();
    wait_until(|| server.connect().exists(LOG).unwrap_or(false));
    std::fs::remove_file(folder.join(&file)).unwrap();
    let newcomer = Member::new(&server.url(), POLICY);
    (0..20).for_each(|_| newcomer.succeed().unwrap());
    assert!(newcomer.driver.usage().month_count <= 110);

    assert_eq!(veteran.count_successes(CallOptions::new()), 30);
    assert!(matches!(&veteran.said()[..], [said] if said.contains("lost")), "{:?}", veteran.said());
    assert_eq!(newcomer.succeed().unwrap_err().reason(), StopReason::QuotaExhausted);
}

#[test]
fn the_last_known_count_is_enforced_while_the_store_is_down() {
    const POLICY: &str = r#"{"quota": {"per_month": 100, "enforce": true}}"#;
    let server = Server::start();
    Member::new(&server.url(), POLICY).driver.set_month_count(97);
    let member = Member::new(&server.url(), POLICY);
    member.succeed().unwrap();
    assert_eq!(member.driver.usage().month_count, 98);
    let _held = server.kill();
    assert_eq!(member.count_successes(CallOptions::new()), 2);
}

#[test]
fn a_store_that_hangs_is_given_up_on_at_the_first_reply_that_is_late() {
    let server = Server::start();
    server.run::<()>("CLIENT PAUSE 600000 WRITE");
    // Their hundreds of commands go in one round trip. Waiting for each would take minutes.
    let url = distant(&server, Duration::from_millis(200)).replace("=30000", "=500");
    let members: Vec<_> =
        (0..200).map(|n| Member::named(&url, &n.to_string(), r#"{"extends": "http"}"#)).collect();
    wait_until(|| members[0].succeed().is_ok() && !members[0].said().is_empty());
    assert!(members[0].said()[0].starts_with("only the local limits hold"));
}

#[test]
fn a_store_that_takes_no_writes_shows_in_the_usage() {
    let server = Server::start();
    let member = Member::new(&server.url(), "{}");
    assert_eq!(member.driver.usage().fleet, Some(FleetHealth::Shared));
    assert_eq!(Driver::default().usage().fleet, None);
    server.run::<()>("CONFIG SET maxmemory 1");
    member.succeed().unwrap();
    let health = member.driver.usage().fleet;
    assert!(matches!(health, Some(FleetHealth::Down { cause, .. }) if cause.contains("OOM")));
    server.run::<()>("CONFIG SET maxmemory 0");
    wait_until(|| member.driver.usage().fleet == Some(FleetHealth::Shared));
    assert_eq!(Member::new(&server.url(), "{}").driver.usage().month_count, 1);
}

#[test]
fn a_wrong_password_is_refused_at_the_start_and_none_is_repeated() {
    let server = Server::start();
    server.run::<()>("CONFIG SET requirepass right-secret");
    let url = |user, options| format!("redis://{user}127.0.0.1:{}{options}", server.port);
    for options in ["?timeout_ms=30000", "?timeout_ms=30000&protocol=resp3"] {
        let member = Member::new(&url(":right-secret@", options), "{}");
        member.succeed().unwrap();
        assert_eq!(member.said(), [""; 0]);
        assert!(!format!("{:?} {:?}", member.driver, member.driver.usage()).contains("secret"));
        for wrong in [
            url(":wrong-secret@", options),
            url("", options),
            url(":right-secret@", "/99?timeout_ms=30000"),
        ] {
            let error = Driver::default().fleet(&wrong, "crawler").unwrap_err();
            assert!(matches!(error, FleetError::Refused { .. }), "{error}");
            assert!(!format!("{error} {error:?}").contains("secret"));
        }
    }
    for url in [
        "http://:secret@127.0.0.1",
        "redis://:secret@127.0.0.1/secret",
        "redis://127.0.0.1?protocol=secret",
        "redis://127.0.0.1?timeout_ms=secret",
        "redis://127.0.0.1?timeout_ms=0",
        "rediss://:secret@127.0.0.1",
    ] {
        let error = Driver::default().fleet(url, "crawler").unwrap_err();
        assert!(matches!(error, FleetError::Url), "{url}");
        assert!(!format!("{error} {error:?}").contains("secret"));
    }
    assert!(Driver::default().fleet(&server.url(), "").unwrap_err().to_string().contains("name"));
}
