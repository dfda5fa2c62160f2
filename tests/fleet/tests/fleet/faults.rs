//! Stores that are down, slow or damaged, and passwords.

use std::net::TcpListener;

use redial::StopReason;
use redial::driver::Driver;
use redial_fleet_tests::Server;
use redis::Commands;

use crate::{Member, SENDS, STATE, wait_until};

#[test]
fn a_store_that_never_answers_leaves_the_local_limits() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let member = Member::new(&format!("redis://{}", silent.local_addr().unwrap()), "{}");
    (0..60).for_each(|_| member.succeed().unwrap());
    assert_eq!(member.succeed().unwrap_err().reason(), StopReason::Deadline);
    assert_eq!(member.said(), ["only the local limits hold: the store is too slow"]);
}

#[test]
fn a_store_that_comes_back_empty_gets_the_count_and_the_sends_it_missed() {
    let server = Server::start();
    let (port, member) = (server.port, Member::new(&server.url(), r#"{"rate_limit": null}"#));
    Member::new(&server.url(), "{}").driver.set_month_count(500);
    member.succeed().unwrap();
    drop(server);
    member.succeed().unwrap();
    assert!(member.said()[0].contains("can't be reached"));

    let _server = Server::start_on(port).unwrap();
    wait_until(|| member.succeed().is_ok() && member.said().last().unwrap().contains("hold again"));
    let usage = member.driver.usage();
    assert_eq!(usage.month_count, 500 + usage.sends);
}

#[test]
fn a_connection_that_the_store_closed_is_replaced_quietly() {
    let server = Server::start();
    let member = Member::new(&server.url(), "{}");
    member.succeed().unwrap();
    let killed: u32 =
        redis::cmd("CLIENT").arg(&["KILL", "TYPE", "normal"]).query(&mut server.connect()).unwrap();
    member.succeed().unwrap();
    assert!(killed >= 1);
    assert_eq!((member.said(), server.connect().llen(SENDS)), (vec![], Ok(2)));
}

#[test]
fn a_damaged_or_newer_entry_is_reported_and_left_alone() {
    let server = Server::start();
    for (command, key, value, cause) in [
        ("SET", STATE, r#"{"version": 2}"#, "newer version 2"),
        ("SET", STATE, r#"{"version": 1, "clo"#, "damaged"),
        ("RPUSH", STATE, "a list", "wrong type"),
        ("SET", SENDS, "no list", "wrong type"),
        ("RPUSH", SENDS, "noon", "not a time"),
    ] {
        let mut store = server.connect();
        let () = redis::pipe()
            .flushall()
            .ignore()
            .cmd(command)
            .arg(key)
            .arg(value)
            .ignore()
            .query(&mut store)
            .unwrap();
        let mut dump = || {
            redis::pipe()
                .cmd("DUMP")
                .arg(STATE)
                .cmd("DUMP")
                .arg(SENDS)
                .query::<redis::Value>(&mut store)
        };
        let before = dump().unwrap();

        let member = Member::new(&server.url(), r#"{"rate_limit": {"requests": 1}}"#);
        member.succeed().unwrap();
        member.driver.set_month_count(7);
        assert!(
            matches!(&member.said()[..], [report] if report.contains(cause)),
            "{:?}",
            member.said()
        );
        assert_eq!(dump().unwrap(), before);
    }
}

#[test]
fn a_password_works_and_is_never_repeated() {
    let server = Server::start();
    let () = redis::cmd("CONFIG")
        .arg(&["SET", "requirepass", "right-secret"])
        .query(&mut server.connect())
        .unwrap();
    let said = |password, options| {
        let member =
            Member::new(&format!("redis://:{password}@127.0.0.1:{}{options}", server.port), "{}");
        member.succeed().unwrap();
        assert!(!format!("{:?} {:?}", member.driver, member.said()).contains("secret"));
        member.said()
    };
    for options in ["", "?protocol=resp3"] {
        assert_eq!(said("right-secret", options), [""; 0]);
        assert!(said("wrong-secret", options)[0].contains("the store refused"));
    }
    for url in [
        "http://:secret@127.0.0.1",
        "redis://:secret@127.0.0.1/secret",
        "redis://127.0.0.1?protocol=secret",
    ] {
        let error = Driver::default().fleet(url, "crawler").unwrap_err();
        assert!(!format!("{error} {error:?}").contains("secret"));
    }
    assert!(Driver::default().fleet(&server.url(), "").unwrap_err().to_string().contains("name"));
}
