//! The simulator, against figures worked out on paper.
#![cfg(feature = "sim")]

mod clients;
#[cfg(feature = "cli")]
mod command;
mod files;
mod server;

use redial::Policy;
use redial::sim::Workload;
use serde_json::{Value, json};

fn builtin(name: &str) -> Workload {
    Workload::from_json(Workload::builtin_json(name).unwrap()).unwrap()
}

fn load(json: Value) -> Workload {
    Workload::from_json(json.to_string()).unwrap()
}

/// With no network, and work of `fetch_ms`.
fn against(traffic: Value, limits: Value, fetch_ms: u32) -> Workload {
    let server = json!({"limits": limits, "fetch_ms": fetch_ms});
    load(json!({"traffic": traffic, "network_ms": 0, "server": server}))
}

fn policy(json: Value) -> Policy {
    Policy::from_json(json.to_string()).unwrap()
}

/// Sends each call once, at once, whatever it hears.
fn blind() -> Policy {
    policy(json!({
        "extends": null, "max_attempts": 1, "attempt_timeout_ms": 200_000, "min_attempt_ms": 0,
        "max_wait_ms": 0, "hint_spread": 0,
        "rules": [{"status": 200, "action": "done"}, {"action": "reject"}],
    }))
}
