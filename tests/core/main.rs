//! The core, through its public API and on a virtual clock.

mod advertised;
mod attempt;
mod call;
mod decide;
mod hints;
mod key;
mod learning;
mod noise;
mod properties;
mod queue;
mod saved;
mod threads;
mod world;

use std::time::Duration;

use redial::{Call, CallOptions, Now, Policy, Reply, Request, Retrier, Step, Stop};

/// 2026-03-15T12:00:00Z.
const NOON: i64 = 1_773_576_000_000_000_000;

const HTTP: &str = r#"{"extends": "http"}"#;

/// A GET on one origin, as a driver under `http` would describe it.
fn get(path: &str) -> CallOptions {
    let url = format!("https://api.example.test{path}");
    CallOptions::new().describe(&Policy::http(), &Request::new("GET", &url))
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn at(millis: u64) -> Now {
    Now::from_nanos(0, NOON) + ms(millis)
}

fn retrier(policy: &str) -> Retrier {
    Retrier::new(Policy::from_json(policy).unwrap(), 1)
}

/// The first step of a new call, which is then dropped.
fn first_step(retrier: &Retrier, now: Now) -> Step {
    retrier.call(CallOptions::new(), now).poll(now)
}

#[track_caller]
fn in_flight(retrier: &Retrier, now: Now) -> Call {
    let mut call = retrier.call(CallOptions::new(), now);
    let step = call.poll(now);
    assert!(matches!(step, Step::Send { attempt: 1, .. }), "{step:?}");
    call
}

/// A call that is sent and answered at `now`.
#[track_caller]
fn answered(retrier: &Retrier, reply: Reply<'_>, now: Now) -> Call {
    let mut call = in_flight(retrier, now);
    call.handle_reply(1, reply, now).unwrap();
    call
}

#[track_caller]
fn stop(step: Step) -> Stop {
    match step {
        Step::Stop(stop) => stop,
        other => panic!("expected a stop, not {other:?}"),
    }
}

#[track_caller]
fn delay(step: Step) -> Duration {
    match step {
        Step::Wait { delay, .. } => delay,
        other => panic!("expected a wait, not {other:?}"),
    }
}
