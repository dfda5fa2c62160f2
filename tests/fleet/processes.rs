//! Real processes on one name, against a mock that enforces a sliding window.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::server::{Server, distant};
use redial_mock::Mock;
use redis::Commands;
use serde_json::json;

use crate::stalls::apart_from_stalls;
use crate::{LOG, Member, wait_until};

const REQUESTS: usize = 40;
const SPAN_MS: f64 = 1_600.0;
const POLICY: &str =
    r#"{"max_attempts": 20, "rate_limit": {"requests": 40, "per_ms": 1000, "margin": 0.6}}"#;
const CALLS_EACH: usize = 60;

struct Process(Option<Child>);

impl Process {
    fn start(mode: &str, calls: usize, mock: &Mock, store: Option<&str>) -> Self {
        Self::under(POLICY, mode, calls, mock, store)
    }

    fn under(policy: &str, mode: &str, calls: usize, mock: &Mock, store: Option<&str>) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let orders =
            format!("{mode}\n{calls}\n{}/run/api\n{policy}\n{}", mock.url(), store.unwrap_or(""));
        command.args(["child::main", "--ignored", "--nocapture"]).env("ORDERS", orders);
        Self(Some(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// What its hook heard.
    fn finish(mut self) -> String {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let heard = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{heard}");
        heard
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

fn fleet(calls: usize, store: Option<&str>) -> (Mock, Vec<Process>) {
    let mock = Mock::start();
    mock.limit("api", REQUESTS, Duration::from_secs(1));
    let processes = ["blocking", "async", "blocking", "async"]
        .map(|mode| Process::start(mode, calls, &mock, store));
    (mock, processes.into())
}

fn refusals(mock: &Mock) -> usize {
    mock.arrivals("api").iter().filter(|arrival| arrival.status == Some(429)).count()
}

#[track_caller]
fn assert_all_done_at_the_limit(mock: &Mock, processes: Vec<Process>) {
    for process in processes {
        let heard = process.finish();
        assert_eq!(heard.matches("end: done").count(), CALLS_EACH, "{heard}");
    }
    assert_eq!(refusals(mock), 0);
    let arrivals = mock.arrivals("api");
    let least = (arrivals.len().div_ceil(REQUESTS) - 1) as f64 * SPAN_MS;
    let used = least / (arrivals[arrivals.len() - 1].at_ms - arrivals[0].at_ms) as f64;
    // A busy machine spreads the first wave out, and every later one follows it.
    assert!(used >= 0.6, "the fleet used {used} of what the policy allows");
}

#[test]
fn four_processes_finish_with_no_429_near_the_limit() {
    apart_from_stalls(|| {
        let server = Server::start();
        let (mock, processes) = fleet(CALLS_EACH, Some(&server.url()));
        assert_all_done_at_the_limit(&mock, processes);
        assert_eq!(mock.arrivals("api").len(), 4 * CALLS_EACH);
    });
}

#[test]
fn without_a_fleet_they_earn_429s() {
    let (mock, processes) = fleet(CALLS_EACH, None);
    processes.into_iter().for_each(|process| drop(process.finish()));
    assert!(refusals(&mock) > 0);
}

#[test]
fn a_process_that_is_killed_holds_nothing() {
    apart_from_stalls(|| {
        let server = Server::start();
        let (mock, mut processes) = fleet(CALLS_EACH, Some(&server.url()));
        wait_until(|| mock.arrivals("api").len() >= REQUESTS);
        // None can have finished: it has more calls than one span allows.
        drop(processes.pop());
        assert_all_done_at_the_limit(&mock, processes);
    });
}

#[test]
fn a_signal_neither_ends_the_sharing_nor_counts_a_send_twice() {
    const POLICY: &str = r#"{"rate_limit": {"requests": 8, "per_ms": 200}}"#;
    apart_from_stalls(|| {
        let (server, mock) = (Server::start(), Mock::start());
        mock.script("api", json!([{"status": 200}]));
        let store = distant(&server, Duration::from_millis(40));
        let process = Process::under(POLICY, "blocking", 80, &mock, Some(&store));
        let id = process.0.as_ref().unwrap().id();
        for sends in [8, 16, 24, 32, 40] {
            wait_until(|| mock.arrivals("api").len() >= sends);
            let script = format!("kill -STOP {id}; sleep 0.01; kill -CONT {id}");
            assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        }
        let heard = process.finish();
        assert!(!heard.contains("only the local limits hold"), "{heard}");
        assert_eq!(Member::new(&server.url(), POLICY).driver.usage().month_count, 80);
    });
}

#[test]
fn every_call_ends_and_sharing_resumes_when_the_store_is_killed_and_restarted() {
    const CALLS: usize = 120;
    let server = Server::start();
    let (mock, processes) = fleet(CALLS, Some(&server.url()));
    wait_until(|| mock.arrivals("api").len() >= REQUESTS);
    let port = server.port;
    drop(server);
    wait_until(|| refusals(&mock) > 0);
    let server = Server::start_on(port).unwrap();
    wait_until(|| server.connect().exists(LOG).unwrap());

    let outputs = std::thread::scope(|scope| {
        // Read side by side, since a full pipe would stall a process.
        let readers: Vec<_> =
            processes.into_iter().map(|process| scope.spawn(|| process.finish())).collect();
        readers.into_iter().map(|reader| reader.join().unwrap()).collect::<Vec<_>>()
    });
    assert!(outputs.iter().all(|heard| heard.matches("end: ").count() == CALLS));
    let told = |heard: &String| {
        heard
            .split_once("only the local limits hold")
            .is_some_and(|(_, later)| later.contains("hold again"))
    };
    assert!(outputs.iter().any(told));
}

#[test]
fn one_process_s_429_pauses_the_others() {
    let (server, mock) = (Server::start(), Mock::start());
    mock.script(
        "api",
        json!([{"status": 429, "headers": [["Retry-After", "100"]]}, {"status": 200}]),
    );
    let throttled = Process::start("blocking", 1, &mock, Some(&server.url()));
    let watcher = Member::new(&server.url(), POLICY);
    wait_until(|| watcher.driver.usage().paused_for.is_some());
    drop(throttled);

    for mode in ["blocking", "async"] {
        let mut other = Process::start(mode, 1, &mock, Some(&server.url()));
        let mut first_line = String::new();
        let mut heard = std::io::BufReader::new(other.0.as_mut().unwrap().stderr.as_mut().unwrap());
        std::io::BufRead::read_line(&mut heard, &mut first_line).unwrap();
        assert!(
            first_line.contains("attempt 1 waits") && first_line.contains("(pause)"),
            "{first_line}"
        );
    }
    assert_eq!(mock.arrivals("api").len(), 1);
}

#[test]
fn eight_processes_20_ms_from_the_store_use_a_limit_of_200_a_second() {
    apart_from_stalls(|| {
        const POLICY: &str = r#"{"extends": "http", "rate_limit": {"requests": 200, "per_ms": 1000, "margin": 0.5}}"#;
        let (server, mock) = (Server::start(), Mock::start());
        mock.limit("api", 200, Duration::from_secs(1));
        let store = distant(&server, Duration::from_millis(20));
        let start = |mode| Process::under(POLICY, mode, 100, &mock, Some(&store));
        for process in ["blocking", "async"].repeat(4).into_iter().map(start).collect::<Vec<_>>() {
            assert_eq!(process.finish().matches("end: done").count(), 100);
        }
        let arrivals = mock.arrivals("api");
        assert_eq!((arrivals.len(), refusals(&mock)), (800, 0));
        // The limit allows 4.5 s. At one write for each round trip it would take 30.
        assert!(arrivals[799].at_ms - arrivals[0].at_ms < 12_000);
    });
}
