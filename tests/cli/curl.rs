//! `curl -i | redial decide`, with the real curl and the mock.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;

use redial_mock::Mock;
use serde_json::{Value, json};

use crate::{Run, command};

/// Whatever the environment says, it uses no proxy and no `.curlrc`. It must succeed.
fn piped(args: &[&str]) -> Run {
    let mut curl = Command::new("curl")
        .args(["-q", "-sSi", "--proxy", "", "--noproxy", ""])
        .args(args)
        .stdout(Stdio::piped())
        .spawn()
        .expect("this test needs curl");
    let decide = command(&["decide", "--json"]).stdin(curl.stdout.take().unwrap()).spawn();
    let run = Run::of(decide.unwrap());
    assert!(curl.wait().unwrap().success(), "curl failed: {run:?}");
    run
}

fn busy() -> Value {
    json!({"status": 529, "headers": [["Retry-After", "40"]], "body": r#"{"_tag":"FetchCapacityTimeout"}"#})
}

#[track_caller]
fn assert_busy(run: Run) {
    let report = run.json();
    assert_eq!((run.code, &report["tag"]), (75, &json!("FetchCapacityTimeout")), "{run:?}");
    assert!((40_000..=50_000).contains(&report["wait_ms"].as_u64().unwrap()), "{report}");
}

#[test]
fn the_mocks_responses_are_decided() {
    let mock = Mock::start();
    assert_busy(piped(&[&mock.script("busy", json!([busy()]))]));
    for (step, code, end) in [
        (json!({"body": "HTTP/1.1 503 Unavailable\r\n\r\n"}), 0, "done"),
        (json!({"pad_to": 5_000_000}), 0, "done"),
        (json!({"status": 400, "body": r#"{"_tag":"HttpApiDecodeError"}"#}), 1, "rejected"),
        (json!({"status": 429, "body": r#"{"detail":"10000 per month"}"#}), 1, "quota_exhausted"),
        (json!({"status": 504, "body": r#"{"_tag":"FetchCaptureTimeout"}"#}), 1, "outcome_unknown"),
    ] {
        let run = piped(&["-d", "{}", &mock.script("one", json!([step]))]);
        assert_eq!((run.code, &run.json()["end"]), (code, &json!(end)), "{run:?}");
    }
}

#[test]
fn after_a_continue_and_a_redirect() {
    let mock = Mock::start();
    let moved = json!({"status": 307, "headers": [["Location", "/run/moved"]], "body": "moved"});
    let url = mock.script("moved", json!([moved, busy()]));
    assert_busy(piped(&["-L", "-H", "Expect: 100-continue", "-d", "{}", &url]));
}

#[test]
fn through_a_proxys_tunnel() {
    let mock = Mock::start();
    let url = mock.script("busy", json!([busy()]));
    let mut server = TcpStream::connect(mock.url().trim_start_matches("http://")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").unwrap();
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut client, &mut server).and_then(|_| server.shutdown(Shutdown::Both))
    });
    assert_busy(piped(&["--proxytunnel", "--proxy", &proxy, &url]));
}

#[test]
fn an_error_behind_a_303_does_not_show_that_the_post_did_not_run() {
    let mock = Mock::start();
    let see_other = json!({"status": 303, "headers": [["Location", "/run/result"]]});
    let run = piped(&["-L", "-d", "{}", &mock.script("result", json!([see_other, busy()]))]);
    let report = run.json();
    assert_eq!((run.code, &report["end"]), (1, &json!("outcome_unknown")), "{run:?}");
    assert_eq!((&report["status"], &report["may_have_run"]), (&json!(529), &json!(true)));
}

#[cfg(unix)]
#[test]
fn the_manuals_loop_retries_what_curl_would() {
    let manual = include_str!("../../docs/cli.md");
    let script = manual.split("```").find_map(|block| block.strip_prefix("sh\nattempt=1")).unwrap();
    // These stand in for the installed tools, and make the waits take no time.
    let tools = r#"set -e; redial() { "$REDIAL" "$@"; }; jq() { cat; }; sleep() { :; }
        curl() { command curl -q --proxy "" "$@"; }"#;
    let mock = Mock::start();
    for (steps, code) in [
        (json!([{"status": 500}, {"status": 504}, {"body": "fine"}]), 0),
        (json!([{"body": "cut short", "cut_after": 3}, {"status": 502}, {"body": "fine"}]), 0),
        (json!([{"status": 404}, {"body": "fine"}]), 1),
        (json!([{"status": 500}, {"status": 500}, {"status": 500}, {"body": "fine"}]), 1),
    ] {
        let run = (Command::new("sh").args(["-c", &format!("{tools}\nattempt=1{script}")]))
            .env("REDIAL", env!("CARGO_BIN_EXE_redial"))
            .env("URL", mock.script("loop", steps.clone()))
            .current_dir(env!("CARGO_TARGET_TMPDIR"))
            .output()
            .unwrap();
        assert_eq!(run.status.code(), Some(code), "{steps}: {run:?}");
    }
}
