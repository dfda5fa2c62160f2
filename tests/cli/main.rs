//! The `redial` command, run as a user runs it.

#![cfg(feature = "cli")]

mod curl;
mod decide;
mod policy;
mod replay;

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_redial"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn redial(args: &[&str], stdin: impl AsRef<[u8]>) -> Run {
    let bytes = stdin.as_ref();
    feed(command(args), |pipe| pipe.write_all(bytes)).0
}

/// Also returns how the writer fared.
fn feed<T: Send>(mut command: Command, write: impl FnOnce(&mut dyn Write) -> T + Send) -> (Run, T) {
    let mut child = command.spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(move || write(&mut pipe));
        (Run::of(child), writer.join().unwrap())
    })
}

impl Run {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code().expect("a signal ended it"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        assert!(
            self.code == 2 && self.stdout.is_empty() && self.stderr.contains(cause),
            "{self:?}"
        );
    }
}

fn saved(name: &str, content: impl AsRef<[u8]>) -> String {
    let path = format!("{}/cli-{name}", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, content).unwrap();
    path
}

#[test]
fn a_closed_stdout_is_quiet_and_keeps_the_exit_status() {
    let unmet =
        r#"{"name": "x", "calls": [{"replies": [{"status": 200}], "expect": {"sends": 2}}]}"#;
    for (args, stdin, code, stderr) in [
        (&["decide"][..], "HTTP/2 529", 75, ""),
        (&["policy", "schema"], "", 0, ""),
        (&["replay", "tests/scenarios/documented.jsonl"], "", 0, ""),
        (&["replay", "-"], unmet, 1, "redial: x: call 1: sends: expected 2, found 1\n"),
    ] {
        let mut command = command(args);
        command.stdout(io::pipe().unwrap().1);
        let run = feed(command, |pipe| pipe.write_all(stdin.as_bytes())).0;
        assert_eq!((run.code, &*run.stderr), (code, stderr), "{args:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    Run::of(command(&["policy", "list"]).stdout(full).spawn().unwrap())
        .assert_refused("standard output: No space");
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for args in [&["decide"][..], &["replay"], &["policy", "check"]] {
        redial(&[args, &["no\x1b[2Jfile"]].concat(), "").assert_refused(r"no\u{1b}[2Jfile: ");
        redial(&[args, &["tests"]].concat(), "").assert_refused("tests: ");
    }
}
