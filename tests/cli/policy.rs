//! `redial policy`

use redial::Policy;

use crate::{command, feed, redial, saved};

#[test]
fn list_names_and_describes_each_builtin() {
    let listed = redial(&["policy", "list"], "").stdout;
    let names: Vec<_> = listed.lines().map(|line| line.split_once("  ").unwrap().0).collect();
    assert_eq!(names, Policy::builtin_names().collect::<Vec<_>>());
    assert!(listed.contains("The OpenAI API"), "{listed}");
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
        "backoff                factor 3, initial_ms 500, jitter 0.5, max_ms 32000\n",
        r#"
   0  retry     423, 5xx
                  if header x-lock is null
                  if body /a\n is 1 or contains "\u{9b}"
                  hint: body /wait as seconds, if no other gives one
                  with no hint: 20 ms
                  why: locked
   1  unknown   301, 302
                  if idempotent is false
"#,
        "  12  unsure    400 and up, any failure\n",
    ] {
        assert!(shown.contains(part), "no {part:?} in\n{shown}");
    }
}

#[test]
fn show_as_json_is_a_policy_file() {
    let json = redial(&["policy", "show", "--json", "github"], "").stdout;
    assert_eq!(json.trim_end(), Policy::builtin("github").unwrap().to_json());
}

#[test]
fn check_reports_warnings_and_the_longest_call() {
    let clean = redial(&["policy", "check", "--strict", "expand"], "");
    assert_eq!(clean.stdout, "expand: valid; a call takes at most 13m, apart from queueing\n");
    assert_eq!(clean.code, 0);

    let file = saved("hasty.json", r#"{"attempt_timeout_ms": 30000}"#);
    let hasty = redial(&["policy", "check", &file], "");
    assert!(
        hasty.stdout.contains("hasty.json: warning: attempt_timeout_ms: 30s is under the 2m 35s")
    );
    assert!(hasty.stdout.contains("at most 5m 30s"), "{hasty:?}");
    assert_eq!((hasty.code, redial(&["policy", "check", "--strict", &file], "").code), (0, 1));
}

#[test]
fn check_names_the_file_and_the_key_at_fault() {
    redial(&["policy", "check", &saved("bad.json", r#"{"backoff": {"jitter": 2}}"#)], "")
        .assert_refused("bad.json: backoff.jitter: expected a number from 0 to 1, found 2");
}

#[test]
fn an_endless_policy_is_refused() {
    let (run, ()) =
        feed(
            command(&["policy", "check", "-"]),
            |pipe| {
                while pipe.write_all(&[b' '; 4096]).is_ok() {}
            },
        );
    run.assert_refused("over the limit of 1 MiB");
    #[cfg(unix)]
    redial(&["decide", "--policy", "/dev/zero"], "").assert_refused("over the limit of 1 MiB");
}

#[test]
fn schema_prints_the_librarys() {
    assert_eq!(redial(&["policy", "schema"], "").stdout.trim_end(), Policy::json_schema());
}

#[test]
fn show_leaves_out_no_key() {
    let policy = r#"{"extends": "openai", "rate_limit": [{"cost": 9, "per_ms": 5}, {"requests": 2, "per_ms": 5}],
        "advertised": [{"body": {"/\u001b": "limit"}}], "rules": [
        {"method": "POST", "path": ["/a", "/b"], "text": "busy", "action": "retry", "strain": "none",
         "hints": [{"after": "in", "format": "seconds", "rounded_down": true}]}]}"#;
    let shown = redial(&["policy", "show", "-"], policy).stdout;
    for part in [
        "cost 9, per_ms 5\n                       per_ms 5, requests 2\n",
        r"body (/\u{1b} limit)",
        r#"
                  if method is POST
                  if path is /a or /b
                  if text is "busy"
                  strain: none
                  hint: body after "in" as seconds, rounded down
"#,
    ] {
        assert!(shown.contains(part), "no {part:?} in\n{shown}");
    }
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
