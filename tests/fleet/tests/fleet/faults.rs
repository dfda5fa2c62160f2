//! Stores that are down, slow or damaged, and passwords.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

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

#[test]
fn a_pause_and_a_count_that_the_store_missed_reach_it_unasked() {
    let server = Server::start();
    let (port, member) = (server.port, Member::new(&server.url(), "{}"));
    drop(server);
    member.driver.set_month_count(9_000);
    member.call(Ok((429, "86400"))).unwrap_err();

    let server = Server::start_on(port).unwrap();
    let other = Member::new(&server.url(), "{}");
    wait_until(|| other.driver.usage().paused_for.is_some());
    assert_eq!(other.driver.usage().month_count, 9_001);
    assert_eq!(other.succeed().unwrap_err().reason(), StopReason::WaitTooLong);
}

/// Passes bytes on to the store, late.
fn distant(server: &Server) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let url = format!("redis://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let mut far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let mut back = (far.try_clone().unwrap(), near.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut back.0, &mut back.1));
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = near.read(&mut buffer) {
                    thread::sleep(Duration::from_millis(10));
                    far.write_all(&buffer[..length]).unwrap();
                }
            });
        }
    });
    url
}

#[test]
fn members_that_keep_losing_the_race_for_the_entry_keep_the_limit() {
    let server = Server::start();
    let url = distant(&server);
    let members = [(); 12].map(|()| Member::new(&url, r#"{"rate_limit": {"per_ms": 3600000}}"#));
    thread::scope(|scope| {
        for member in &members {
            scope.spawn(|| while member.succeed().is_ok() {});
        }
    });
    assert_eq!(members.iter().map(|member| member.driver.usage().sends).sum::<u64>(), 60);
    assert!(members.iter().all(|member| member.said().is_empty()));
}
