//! The referee of the wire table passes a right play, and fails each kind of wrong one.

use std::fs;

use redial_mock::Mock;

use crate::client::{ask, exchange};

struct Play {
    mock: Mock,
    orders: String,
}

impl Play {
    fn start(case: &str) -> Self {
        let mock = Mock::start();
        let (status, _, orders) = ask(&mock.url(), &format!("POST /wire/any/{case}"), "");
        assert_eq!(status, 200, "{orders}");
        Self { mock, orders }
    }

    fn origin(&self) -> &str {
        let url = self.orders.lines().find_map(|line| line.strip_prefix("url ")).unwrap();
        url.strip_suffix("/a").unwrap()
    }

    fn verdict(&self, facts: &str, body: &str) -> (u16, String) {
        ask(&self.mock.url(), &format!("POST /wire/play/0/report?{facts}"), body);
        let (status, _, text) = ask(&self.mock.url(), "GET /wire/play/0/verdict", "");
        (status, text)
    }
}

#[test]
fn the_table_loads_for_every_driver_with_marks() {
    let mock = Mock::start();
    let marks = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../wire/marks"));
    let files = marks.into_iter().flatten().map(|entry| entry.unwrap().path());
    let drivers = files.map(|file| file.file_stem().unwrap().to_str().unwrap().to_string());
    for driver in drivers.chain(["unmarked".into()]) {
        let (status, _, names) = ask(&mock.url(), &format!("GET /wire/{driver}"), "");
        assert!(status == 200 && names.lines().count() > 50, "{driver}: {names}");
    }
    assert_eq!(ask(&mock.url(), "POST /wire/any/no-such-case", "").0, 404);
}

#[test]
fn sends_facts_and_bytes_are_each_judged() {
    let right = "end=rejected&status=401&read=whole&may_have_run=0";
    for (sends, facts, body, fault) in [
        (&["payload"][..], right, "no", ""),
        (&[], right, "no", "0 arrived"),
        (&["payload", "payload"], right, "no", "2 arrived"),
        (&["pay"], right, "no", "had the body"),
        (&["payload"], &*right.replace("rejected", "done"), "no", "end was \"done\""),
        (&["payload"], &*right.replace("whole", "broken"), "no", "read was"),
        (&["payload"], right, "n", "1 bytes of 2"),
        (&["payload"], right, "on", "bytes that the last reply had not"),
    ] {
        let play = Play::start("a-401-that-asks-for-a-password");
        for body in sends {
            assert_eq!(ask(play.origin(), "POST /a", body).0, 401);
        }
        let (status, text) = play.verdict(facts, body);
        assert!((status == 200) == fault.is_empty() && text.contains(fault), "{fault}: {text}");
    }
}

#[test]
fn a_credential_must_reach_its_own_origin_and_no_other() {
    let harmless = "accept: text/plain\r\n";
    let all = "accept: text/plain\r\nauthorization: secret\r\ncookie: id=secret\r\n\
        x-expand-api-key: secret\r\nx-api-key: secret\r\n";
    for (first, second, fault) in
        [(all, harmless, ""), (all, all, "leaked x-api-key"), (harmless, harmless, "lacked cookie")]
    {
        let play = Play::start("no-credential-goes-to-another-origin.get");
        let moved = exchange(play.origin(), &format!("GET /a HTTP/1.1\r\n{first}\r\n"));
        let other = moved.split_once("location: ").unwrap().1.split_once("/b").unwrap().0;
        exchange(other, &format!("GET /b HTTP/1.1\r\n{second}\r\n"));
        let (status, text) = play.verdict("end=done&status=200&read=whole", "the body of other/b");
        assert!((status == 200) == fault.is_empty() && text.contains(fault), "{fault}: {text}");
    }
}
