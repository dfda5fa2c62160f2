//! `redial simulate`, as a user runs it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};

fn simulate(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_redial")).arg("simulate").args(args).output().unwrap()
}

fn printed(args: &[&str]) -> String {
    let output = simulate(args);
    // With no terminal there is no progress.
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn results(args: &[&str]) -> Value {
    serde_json::from_str::<Value>(&printed(&[args, &["--json"]].concat())).unwrap()["results"]
        .take()
}

fn file(name: &str, content: &str) -> String {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("simulate-{name}"));
    fs::write(&path, content).unwrap();
    path.into_os_string().into_string().unwrap()
}

fn row<'a>(table: &'a str, label: &str) -> Vec<&'a str> {
    let cells = table.lines().find_map(|line| line.trim_start().strip_prefix(label));
    cells.unwrap_or_else(|| panic!("no {label} in {table}")).split_whitespace().collect()
}

#[test]
fn the_table_and_the_json_have_every_figure() {
    let json = r#"{"traffic": [{"calls": 1200}], "network_ms": 250, "server": {"fetch_ms": 2000}}"#;
    let workload = file("exact.json", json);
    let args = [&workload, "--policy", "docs"];
    let table = printed(&args);
    for (label, cell) in [
        ("calls finished", "180"),
        ("share", "15.0%"),
        ("attempts_exhausted", "1,020"),
        ("sends per call", "2.85"),
        ("429s", "3,240"),
        ("duplicate captures", "0"),
        ("latency p50", "63.0"),
        ("time to finish", "123.5"),
    ] {
        assert_eq!(row(&table, label)[0], cell, "{label}");
    }
    let all = json!({"calls": 1200, "finished": 180, "mean_wait_ms": 0, "p95_ms": 121_500});
    let none = json!({"calls": 0, "finished": 0, "mean_wait_ms": 0, "p95_ms": 0});
    let expected = json!([{
        "policy": "docs", "calls": 1200, "finished": 180, "stopped": 1020, "sends": 3420,
        "rate_limited": 3240, "rate_limited_after_opening": 2100,
        "healthy": all, "troubled": none, "traffic": [all],
        "duplicate_captures": 0, "stops": {"attempts_exhausted": 1020},
        "sends_per_call": 2.85, "time_to_finish_ms": 123_500,
        "latency_ms": {"p50": 63_000, "p90": 123_500, "p99": 123_500, "max": 123_500},
    }]);
    assert_eq!(results(&args), expected);
}

#[test]
fn a_file_runs_like_the_name_that_it_was_printed_from() {
    assert!(
        ["overload", "generic", "plain"]
            .iter()
            .all(|it| !row(&printed(&["--list"]), it).is_empty())
    );
    let workload = file("copy.json", &printed(&["--show", "overload"]));
    let policy = file("policy.json", &printed(&["--show", "generic"]));
    let mut copy = results(&[&workload, "--policy", &policy]);
    copy[0]["policy"] = "generic".into();
    assert_eq!(copy, results(&["overload", "--policy", "generic"]));
    assert_ne!(copy, results(&["overload", "--policy", "generic", "--seed", "2"]));
}

#[test]
fn a_users_text_stays_text() {
    let json = r#"{"description": "<b>R&D</b>\u001b[2J\uffff", "traffic": [{"calls": 3}]}"#;
    let workload = file("text.json", json);
    let (policy, plot) = (file("a&b.json", "{}"), file("text.svg", ""));
    let table = printed(&[&workload, "--policy", &policy, "--plot", &plot]);
    assert!(table.starts_with(r"<b>R&D</b>\u{1b}[2J\u{ffff}"), "{table}");
    let svg = fs::read_to_string(plot).unwrap();
    assert!(svg.contains(r"&lt;b&gt;R&amp;D&lt;/b&gt;\u{1b}[2J\u{ffff}"), "{svg}");
    assert!(!svg.contains("a&b"));
}

#[test]
fn the_plot_has_a_line_for_each_policy_in_each_panel() {
    let json = r#"{"traffic": [{"calls": 1}], "network_ms": 0, "server": {"fetch_ms": 0}}"#;
    let instant = file("instant.json", json);
    // No call finishes in an outage, so it has no latencies.
    for (workload, lines) in [("overload", 24), (&instant, 24), ("outage", 20)] {
        let plot = file("lines.svg", "");
        printed(&[workload, "--plot", &plot]);
        let svg = fs::read_to_string(plot).unwrap();
        assert_eq!(svg.matches("<circle").count(), lines, "{workload}");
        assert!(svg.contains("Duplicate captures") && svg.trim_end().ends_with("</svg>"));
    }
}

#[test]
fn a_workload_runs_under_its_own_policy_and_beside_the_ideal() {
    let workload = file(
        "own.json",
        r#"{"policy": "http", "traffic": [{"calls": 2}, {"calls": 1}], "network_ms": 0,
            "server": {"limits": [{"kind": "sliding", "amount": 2, "per_ms": 4500}], "fetch_ms": 500}}"#,
    );
    let table = printed(&[&workload]);
    assert_eq!(row(&table, "http"), ["docs", "generic", "plain"]);
    assert!(table.contains("ideal: 3 finished in 5.0 s"), "{table}");
    assert_eq!(row(&table, "over the ideal")[1..], ["1.10", "-", "1.10"]);
    assert_eq!(row(&table, "traffic[1] finished"), ["1", "1", "0", "1"]);
}

#[test]
fn the_plot_shows_a_limit_only_where_one_was_learned() {
    let plot = file("learned.svg", "");
    let shows = |args: &[&str], title: &str| {
        printed(&[args, &["--plot", &plot]].concat());
        fs::read_to_string(&plot).unwrap().contains(title)
    };
    assert!(shows(&["bucket-tight"], "Requests a second, as learned"));
    assert!(shows(&["cap"], "Requests at once, as learned"));
    assert!(!shows(&["bucket-tight", "--policy", "docs"], "as learned"));
}

#[test]
fn bad_input_ends_with_status_2_and_the_cause() {
    let bad = file("bad.json", r#"{"traffic": [{"calls": 0}]}"#);
    for (args, expected) in [
        (&["brust"][..], "expected a workload file or a name from --list"),
        (&[&bad], "bad.json: traffic[0].calls: expected a whole number from 1 to 1000000"),
        (&["--policy", "doc"], ", docs, generic"),
        (&["--policy", &bad], "bad.json: traffic: unknown key"),
        (&["--policy=http"; 9], "expected at most 8 policies"),
        (&["--show", "brust"], "brust has no file; see --list"),
        (&["--plot", &bad], "expected a name that ends in .svg"),
        (&["overload", "--plot", "no-such-folder/plot.svg"], "no-such-folder/plot.svg: "),
    ] {
        let output = simulate(args);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(expected), "{message}");
    }
}
