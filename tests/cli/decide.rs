//! `redial decide`, on written input.

use std::collections::BTreeSet;

use serde_json::json;

use crate::{command, feed, redial, saved};

const BUSY: &str = "HTTP/1.1 529 Busy\r\nRetry-After: 40\r\n\r\n{\"_tag\":\"Busy\"}";

/// Only a run that read the status, the hint and the tag of [`BUSY`] passes.
#[track_caller]
fn assert_busy(input: impl AsRef<[u8]>) {
    let run = redial(&["decide", "--json"], &input);
    let (report, shown) = (run.json(), input.as_ref().escape_ascii());
    assert!(run.code == 75 && report["status"] == 529 && report["tag"] == "Busy", "{shown}");
    assert!((40_000..=50_000).contains(&report["wait_ms"].as_u64().unwrap()), "{shown}: {report}");
}

#[test]
fn each_step_has_its_exit_status_and_sentence() {
    let spent = "HTTP/2 429\nRetry-After: 3600\n\n";
    for (input, code, start) in [
        ("HTTP/2 200\n\nfine", 0, "done: the response is the answer (status 200)\n"),
        (BUSY, 75, "retry: the request is safe to repeat (status 529, Busy); send it again in 4"),
        ("HTTP/2 400\n\n", 1, "stop (rejected): the request would fail again (status 400)"),
        (spent, 1, "stop (wait_too_long): "),
    ] {
        let run = redial(&["decide", "--seed", "1"], input);
        assert!(run.code == code && run.stdout.starts_with(start), "{run:?}");
    }
}

#[test]
fn json_has_every_field_in_every_step() {
    let exact = saved("exact.json", r#"{"hint_spread": 0}"#);
    let report = |input: &str| {
        let mut report = redial(&["decide", "--json", "--policy", &exact], input).json();
        assert!(report.as_object_mut().unwrap().remove("message").unwrap().is_string());
        report
    };
    assert_eq!(
        report("HTTP/2 204"),
        json!({"step": "done", "wait_ms": null, "end": "done", "retry_in_ms": null, "status": 204, "tag": null, "may_have_run": false})
    );
    assert_eq!(
        report("HTTP/2 529\nRetry-After: 7.0001"),
        json!({"step": "retry", "wait_ms": 7001, "end": null, "retry_in_ms": null, "status": 529, "tag": null, "may_have_run": false})
    );
    assert_eq!(
        report("HTTP/2 504\nRetry-After: 9\n\n{\"_tag\":\"T\"}"),
        json!({"step": "stop", "wait_ms": null, "end": "outcome_unknown", "retry_in_ms": 9000, "status": 504, "tag": "T", "may_have_run": true})
    );
}

#[test]
fn options_change_the_decision() {
    let code = |args: &str, input| redial(&Vec::from_iter(args.split(' ')), input).code;
    assert_eq!((code("decide --attempt 2", BUSY), code("decide --attempt 3", BUSY)), (75, 1));
    assert_eq!((code("decide", "HTTP/2 500"), code("decide --idempotent", "HTTP/2 500")), (1, 75));
    assert_eq!((code("decide", "HTTP/2 503"), code("decide --policy http", "HTTP/2 503")), (75, 1));
    assert_eq!(code("decide --policy http --method get", "HTTP/2 500"), 75);
    assert_eq!(code("decide --policy openai --method POST --url /v1/embeddings", "HTTP/2 500"), 75);
    assert_eq!(code("decide --policy openai --method POST --url /v1/responses", "HTTP/2 500"), 1);
    assert_eq!(code("decide --policy http --idempotent", "HTTP/2 409"), 1);
    assert_eq!(code("decide --policy http --idempotent --may-have-run", "HTTP/2 409"), 75);
    assert_eq!(redial(&["decide", &saved("busy.txt", BUSY)], "HTTP/2 200").code, 75);
    redial(&["decide", "--url", "/a"], BUSY).assert_refused("--method");
    redial(&["decide", "--attempt", "0"], BUSY).assert_refused("--attempt");
    redial(&["decide", "--policy", "opnai"], BUSY).assert_refused("one of expand, http, openai");
    redial(&["decide", "--policy", "-"], BUSY).assert_refused("both come from standard input");
}

#[test]
fn redirects_and_curls_failures() {
    for (curl_exit, input, end, status) in [
        ("0", "HTTP/2 308\nlocation: /b\n\n", Some("rejected"), Some(308)),
        ("0", "HTTP/2 302\nlocation: /b\n\n", Some("outcome_unknown"), Some(302)),
        ("0", "HTTP/2 302\n\nHTTP/2 307\n\nHTTP/2 429\n\n", Some("outcome_unknown"), Some(429)),
        ("7", "", None, None),
        ("7", "HTTP/2 307\n\n", None, None),
        ("7", "HTTP/2 303\n\n", Some("outcome_unknown"), None),
        ("60", "", Some("rejected"), None),
        ("18", "HTTP/2 200\n\npart", Some("outcome_unknown"), None),
        ("18", BUSY, None, Some(529)),
    ] {
        let report = redial(&["decide", "--json", "--curl-exit", curl_exit], input).json();
        assert_eq!((report["end"].as_str(), report["status"].as_u64()), (end, status), "{input}");
    }
}

#[test]
fn the_seed_is_fresh_unless_given() {
    let waits = |args| (0..5).map(|_| redial(args, BUSY).stdout).collect::<BTreeSet<_>>().len();
    assert_eq!(waits(&["decide", "--seed", "7"]), 1);
    assert!(waits(&["decide"]) > 1);
}

#[test]
fn every_form_of_status_line_and_of_saved_file_is_read() {
    for line in ["HTTP/2 529 ", "HTTP/3 529", "HTTP/1.0 529", "HTTP/2.0  529\tZu spät"] {
        assert_busy(BUSY.replace("HTTP/1.1 529 Busy", line));
    }
    for line_end in ["\n", "\r\r\n", " \t\n"] {
        assert_busy(BUSY.replace("\r\n", line_end));
    }
    assert_busy(format!("\u{feff}\r\n\n{BUSY}\r\n"));
}

#[test]
fn a_head_needs_no_closing_blank_line() {
    for end in ["", "\n", "\r\n"] {
        let run = redial(&["decide", "--json"], format!("HTTP/2 429\nRetry-After: 3600{end}"));
        assert_eq!(run.json()["retry_in_ms"], 3_600_000);
    }
}

#[test]
fn odd_header_lines_hide_no_other() {
    let many = "Set-Cookie: a=b\r\n".repeat(20_000) + "Retry-After: 40";
    for headers in [
        "no colon\r\nbad name: 1\r\n: empty\r\nX: caf\u{e9} \x1b\r\nEmpty:\r\nRetry-After: 40",
        "RETRY-AFTER : 40",
        " Retry-After:40",
        "Retry-After:\r\n\t40",
        "Date: Sun, 15 Mar 2026 12:00:00 GMT\r\nRetry-After: Sun, 15 Mar 2026\r\n  12:00:40 GMT",
        "Retry-After: 1\r\nRetry-After: 40",
        &many,
    ] {
        assert_busy(BUSY.replace("Retry-After: 40", headers));
    }
}

#[test]
fn heads_before_the_real_one_are_skipped() {
    let heads = [
        "HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 3500\r\n\r\n",
        "HTTP/1.1 200 Connection established\r\nContent-Type: text/html\r\n\r\n",
        "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\n",
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n",
        "HTTP/2 103 \r\nlink: </a.css>\r\n\r\n",
        "HTTP/2 307 \r\nlocation: /b\r\nretry-after: 3600\r\ncontent-length: 162\r\n\r\n",
        "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Digest\r\nContent-Length: 20\r\n\r\n",
        "HTTP/1.1 503 Unavailable\r\nContent-Length: 4\r\n\r\ndown",
    ];
    for head in heads {
        assert_busy(format!("{head}{BUSY}"));
    }
    assert_busy(heads.concat() + BUSY);
}

#[test]
fn a_body_that_looks_like_a_head_is_a_body() {
    let length = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{BUSY}", BUSY.len());
    for (input, status) in [
        (&*length, 200),
        ("HTTP/2 200 \r\ncontent-type: message/http\r\n\r\nHTTP/1.1 529 Busy\r\n\r\n", 200),
        ("HTTP/2 200 \r\n\r\nHTTP/2 is a protocol", 200),
        ("HTTP/1.1 502 Bad Gateway\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", 502),
        ("HTTP/1.1 401 Unauthorized\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", 401),
        ("HTTP/1.1 302 Found\r\nLocation: /b\r\n\r\nHTTP/ moved", 302),
    ] {
        assert_eq!(redial(&["decide", "--json"], input).json()["status"], status, "{input}");
    }
}

#[test]
fn unreadable_input_is_refused_with_its_cause() {
    let utf16: Vec<_> =
        format!("\u{feff}{BUSY}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let endless = "HTTP/1.1 100 Continue\r\n\r\n".repeat(100_000);
    let long = format!("HTTP/2 200\r\nx: {}", "y".repeat(2 << 20));
    for (input, cause) in [
        (&b" \r\n"[..], "it is empty"),
        (br#"{"_tag":"Busy"}"#, "run curl with -i"),
        (b"HTTP/1.1 52", "status line"),
        (b"HTTP/1.1 5290", "status line"),
        (b"HTTP/1.1 +52", "status line"),
        (b"HTTP/1.1 200\r\nx: \0\r\n\r\n", "headers are unreadable"),
        (b"HTTP/1.1 100 Continue\r\n\r\n", "no readable response follows"),
        (b"HTTP/1.1 200 Connection established\r\n\r\n", "no readable response follows"),
        (b"HTTP/2 429\r\n\x1b[1mretry-after\x1b[0m: 40\r\n\r\n", "--no-styled-output"),
        (b"HTTP/2 429\rretry-after: 40\r\r", "CR alone"),
        (&utf16, "UTF-16"),
        (endless.as_bytes(), "limit of 1 MiB"),
        (long.as_bytes(), "limit of 1 MiB"),
    ] {
        redial(&["decide"], input).assert_refused(cause);
    }
}

#[test]
fn no_tag_policy_or_argument_can_steer_the_terminal() {
    let input = "HTTP/2 400\n\n{\"_tag\":\"a\\u001b[2J\\n\\u009bb\"}";
    assert!(redial(&["decide"], input).stdout.contains(r"a\u{1b}[2J\n\u{9b}b"));
    let run = redial(&["decide", "--json"], input);
    assert!(!run.stdout.trim_end().contains(char::is_control), "{run:?}");
    assert_eq!(run.json()["tag"], "a\x1b[2J\n\u{9b}b");
    let run = redial(&["policy", "show", "--json", "-"], r#"{"description": "\u009b\u202e😀"}"#);
    assert!(run.stdout.is_ascii(), "{run:?}");
    assert_eq!(run.json()["description"], "\u{9b}\u{202e}😀");
    let run = redial(&["decide", "--\u{9b}"], "");
    assert!(run.code == 2 && run.stderr.contains(r"--\u{9b}"), "{run:?}");
}

#[test]
fn a_long_wait_is_told_in_days() {
    for (hint, words) in [("1000000", "in 12 days"), ("99999999999999999999", "in over a century")]
    {
        let run = redial(&["decide"], format!("HTTP/2 429\nretry-after: {hint}\n\n"));
        assert!(run.stdout.contains(words), "{run:?}");
    }
}

#[test]
fn a_huge_error_is_not_read_and_a_huge_success_does_not_break_the_pipe() {
    for (head, code, megabytes_taken) in [(BUSY, 75, 0..=2), ("HTTP/2 200\r\n\r\n", 0, 100..=100)] {
        let (run, taken) = feed(command(&["decide"]), |pipe| {
            pipe.write_all(head.as_bytes()).unwrap();
            let megabyte = vec![b'['; 1_000_000];
            (0..100).take_while(|_| pipe.write_all(&megabyte).is_ok()).count()
        });
        assert!(run.code == code && megabytes_taken.contains(&taken), "{taken} MB, {run:?}");
    }
}
