//! Real processes on one name: several at once, and ones that are signalled, killed or forked.

use std::env;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use redial::CallOptions;
use redial::driver::Failed;

use crate::server::{Server, distant};
use crate::{Member, wait_until};

const TEN_IN_200_MS: &str = r#"{"rate_limit": {"requests": 10, "per_ms": 200, "margin": 0}}"#;

/// This program, running one of the `child_` functions. It is killed when dropped.
struct Process(Child);

impl Process {
    fn start(function: &str, url: &str, policy: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", "--exact", &format!("processes::{function}")]);
        Self(command.env("URL", url).env("POLICY", policy).stdout(Stdio::null()).spawn().unwrap())
    }

    fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn join_as_child() -> Member {
    Member::new(&env::var("URL").unwrap(), &env::var("POLICY").unwrap())
}

fn month_count(server: &Server, policy: &str) -> u64 {
    Member::new(&server.url(), policy).driver.usage().month_count
}

#[test]
#[ignore = "other tests start this as a process"]
fn child_makes_40_calls_on_threads() {
    let member = join_as_child();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..5).for_each(|_| member.succeed().unwrap()));
        }
    });
    assert_eq!(member.said(), [""; 0]);
}

#[test]
#[ignore = "other tests start this as a process"]
fn child_makes_40_calls_on_tokio() {
    let member = join_as_child();
    let call = |_| {
        let driver = member.driver.clone();
        let send = |_| async { Ok::<_, Failed<()>>((200, (), "")) };
        async move { driver.run_async(CallOptions::new(), send).await.is_ok() }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let calls = async { (0..40).map(call).collect::<tokio::task::JoinSet<_>>().join_all().await };
    assert_eq!((runtime.block_on(calls), member.said()), (vec![true; 40], vec![]));
}

#[test]
fn four_processes_keep_one_limit() {
    let (server, started) = (Server::start(), Instant::now());
    let start = |function| Process::start(function, &server.url(), TEN_IN_200_MS);
    let (threads, tokio) = ("child_makes_40_calls_on_threads", "child_makes_40_calls_on_tokio");
    [threads, tokio, threads, tokio].map(start).into_iter().for_each(Process::finish);
    // Each alone would take 0.6 s.
    assert!(started.elapsed() >= Duration::from_secs(3));
    assert_eq!(month_count(&server, TEN_IN_200_MS), 160);
}

#[test]
fn a_process_that_is_killed_loses_its_turn() {
    const ONE_IN_200_MS: &str = r#"{"rate_limit": {"requests": 1, "per_ms": 200}}"#;
    let server = Server::start();
    // Its turn lapses after four of its timeouts. Until then it leaves the survivor nothing.
    let url = format!("redis://127.0.0.1:{}", server.port);
    let doomed = Process::start("child_makes_40_calls_on_tokio", &url, ONE_IN_200_MS);
    let survivor = Member::new(&server.url(), ONE_IN_200_MS);
    wait_until(|| survivor.driver.usage().month_count >= 2);
    drop(doomed);
    (0..5).for_each(|_| survivor.succeed().unwrap());
    assert!(survivor.said().is_empty());
}

#[test]
fn signals_neither_end_the_sharing_nor_count_a_send_twice() {
    let server = Server::start();
    let url = distant(&server, Duration::from_millis(40));
    let mut process = Process::start("child_makes_40_calls_on_threads", &url, TEN_IN_200_MS);
    let signal = format!("kill -STOP {0}; sleep 0.01; kill -CONT {0}; sleep 0.01;", process.0.id());
    let script = signal.repeat(5) + "sleep 0.3";
    while process.0.try_wait().unwrap().is_none() {
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }
    process.finish();
    assert_eq!(month_count(&server, TEN_IN_200_MS), 40);
}

#[test]
#[ignore = "other tests start this as a process"]
#[allow(unsafe_code)]
fn child_forks() {
    unsafe extern "C" {
        fn fork() -> i32;
        fn wait(status: &mut i32) -> i32;
    }
    let parent = join_as_child();
    parent.succeed().unwrap();
    assert_eq!(parent.driver.usage().month_count, 1);
    // SAFETY: the other threads are idle, so they hold no lock that the child needs.
    if unsafe { fork() } == 0 {
        let own = join_as_child();
        let shares = own.succeed().is_ok() && own.driver.usage().month_count == 2;
        let is_told = parent.succeed().is_ok() && parent.said().concat().contains("fork");
        drop(parent);
        std::process::exit(i32::from(!(shares && is_told)));
    }
    let mut status = -1;
    // SAFETY: the signature is the C library's.
    unsafe { wait(&mut status) };
    assert_eq!((status, parent.driver.usage().month_count), (0, 2));
}

#[test]
fn a_forked_child_joins_afresh_and_an_inherited_driver_says_that_it_does_not_share() {
    let server = Server::start();
    Process::start("child_forks", &server.url(), "{}").finish();
    assert_eq!(month_count(&server, "{}"), 2);
}
