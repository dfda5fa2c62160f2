//! `curl -i | redial decide`, with the real curl and the mock.

use std::process::{Command, Stdio};

use redial_mock::Mock;
use serde_json::json;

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

#[test]
fn what_curl_prints_after_a_continue_and_redirects_is_decided() {
    let mock = Mock::start();
    let busy =
        json!({"status": 529, "headers": [["Retry-After", "40"]], "body": r#"{"_tag":"Full"}"#});
    let moved =
        |status| json!({"status": status, "headers": [["Location", "/run/a"]], "body": "moved"});
    for (steps, code, tag) in [
        (json!([{"body": "HTTP/1.1 503 Unavailable\r\n\r\n"}]), 0, json!(null)),
        (json!([{"pad_to": 5_000_000}]), 0, json!(null)),
        (json!([moved(307), busy]), 75, json!("Full")),
        // Behind a 303, an error doesn't show that the POST did not run.
        (json!([moved(303), busy]), 1, json!("Full")),
    ] {
        let run =
            piped(&["-L", "-H", "Expect: 100-continue", "-d", "{}", &mock.script("a", steps)]);
        assert_eq!((run.code, &run.json()["tag"]), (code, &tag), "{run:?}");
    }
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
