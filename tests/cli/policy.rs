//! `redial policy`

use std::io::Write;

use redial::Policy;

use crate::{command, feed, redial, saved};

#[test]
fn list_schema_and_show_as_json_print_what_the_library_has() {
    let listed = redial(&["policy", "list"], "").stdout;
    let names: Vec<_> = listed.lines().map(|line| line.split_once("  ").unwrap().0).collect();
    assert_eq!(names, Policy::builtin_names().collect::<Vec<_>>());
    assert!(listed.contains("The OpenAI API"), "{listed}");
    assert_eq!(redial(&["policy", "schema"], "").stdout.trim_end(), Policy::json_schema());
    let shown = redial(&["policy", "show", "--json", "github"], "").stdout;
    assert_eq!(shown.trim_end(), Policy::github().to_json());
}

#[test]
fn show_prints_the_merged_policy_and_its_rules() {
    let policy = r#"{"extends": "http", "description": "a\u001b[2J", "backoff": {"factor": 3}, "rules": [
        {"status": [423, "5xx"], "headers": {"x-lock": null}, "body": {"/a\n": [1, {"contains": "\u009b"}]},
         "action": "retry", "fallback_ms": 20, "why": "locked",
         "hints": [{"body": "/wait", "format": "seconds", "fallback": true}]}]}"#;
    let shown = redial(&["policy", "show", "-"], policy).stdout;
    for part in [
        r"a\u{1b}[2J",
        r#"backoff                {"factor":3,"initial_ms":500,"jitter":0.5,"max_ms":32000}"#,
        r#""header":"retry-after"}
                       {"format":"milliseconds","#,
        r#"
   0  retry     423, 5xx
                  body: {"/a\n":[1,{"contains":"\u009b"}]}
                  fallback_ms: 20
                  headers: {"x-lock":null}
                  hints: [{"body":"/wait","fallback":true,"format":"seconds"}]
                  why: "locked"
   1  unknown   301, 302
"#,
        "  unsure    any error\n",
    ] {
        assert!(shown.contains(part), "no {part:?} in\n{shown}");
    }
}

#[test]
fn check_reports_warnings_and_the_longest_call() {
    let clean = redial(&["policy", "check", "--strict", "expand"], "");
    assert!(clean.stdout.starts_with("expand: valid; a call may queue without bound, since"));
    assert!(clean.code == 0 && clean.stdout.contains("otherwise it takes at most 13m, plus"));
    let bounded = redial(&["policy", "check", "-"], r#"{"extends": "http", "deadline_ms": 9e6}"#);
    assert_eq!(bounded.stdout, "standard input: valid; a call takes at most 2h 30m\n");

    let file = saved("hasty.json", r#"{"attempt_timeout_ms": 30000, "max_queue_ms": 10000}"#);
    let hasty = redial(&["policy", "check", &file], "");
    assert!(
        hasty.stdout.contains("hasty.json: warning: attempt_timeout_ms: 30s is under the 2m 35s")
    );
    assert!(hasty.stdout.contains("a call takes at most 5m 40s, plus"), "{hasty:?}");
    assert_eq!((hasty.code, redial(&["policy", "check", "--strict", &file], "").code), (0, 1));
}

#[test]
fn an_endless_policy_is_refused() {
    let endless = |pipe: &mut dyn Write| while pipe.write_all(&[b' '; 4096]).is_ok() {};
    let (run, ()) = feed(command(&["policy", "check", "-"]), endless);
    run.assert_refused("over the limit of 1 MiB");
    #[cfg(unix)]
    redial(&["decide", "--policy", "/dev/zero"], "").assert_refused("over the limit of 1 MiB");
}

#[test]
fn a_file_extends_another_by_a_path_from_itself() {
    saved("base.json", r#"{"extends": "http", "max_attempts": 7}"#);
    let child = saved("child.json", r#"{"extends": "./cli-base.json", "max_wait_ms": 9}"#);
    let shown = redial(&["policy", "show", "--json", &child], "").json();
    assert!(shown["max_attempts"] == 7 && shown["max_wait_ms"] == 9 && shown["extends"].is_null());

    let check = |name, json| redial(&["policy", "check", &saved(name, json)], "");
    check("loop.json", r#"{"extends": "cli-loop.json"}"#).assert_refused("it extends itself");
    check("orphan.json", r#"{"extends": "opnai"}"#).assert_refused("or one of expand, http");
    saved("wrong.json", r#"{"max_attempts": 0}"#);
    check("heir.json", r#"{"extends": "cli-wrong.json"}"#)
        .assert_refused("wrong.json: max_attempts: ");
    redial(&["policy", "check", "-"], r#"{"extends": "-"}"#).assert_refused("extends: ./-: ");
    let chain =
        |n: u32| saved(&format!("{n}.json"), format!(r#"{{"extends": "cli-{}.json"}}"#, n + 1));
    redial(&["policy", "check", &Vec::from_iter((0..20).map(chain))[0]], "")
        .assert_refused("over 16 files");
}
