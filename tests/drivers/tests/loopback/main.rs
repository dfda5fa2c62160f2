//! The drivers: against real servers on loopback, or against services in memory on a paused clock.
//! What reqwest and tower share is tested through one of them, and the wire table through both.

mod apis;
mod blocking;
mod events;
mod layer;
mod middleware;
mod recipe;
mod sdk;
mod servers;
mod stacks;
mod tasks;
mod wire;

use std::time::Duration;

use redial::driver::Driver;
use redial::{Action, Policy, PolicyBuilder, RuleBuilder};
use reqwest_middleware::ClientWithMiddleware;

const SECOND: Duration = Duration::from_secs(1);
/// For a real timeout that is to run out, but not before a busy machine has got that far.
const TIMEOUT: Duration = Duration::from_secs(4);
const HOUR: Duration = Duration::from_secs(3600);

/// `http`, with the patience for any wait.
fn patient() -> PolicyBuilder {
    Policy::builder().extends("http").max_wait(HOUR * 24)
}

/// `expand`, with a short backoff, which retries any 408.
fn quick() -> PolicyBuilder {
    let backoff = Duration::from_millis(5);
    Policy::builder()
        .backoff(backoff, backoff * 4)
        .rule(RuleBuilder::new(Action::Retry).status(408))
}

fn driver(policy: PolicyBuilder) -> Driver {
    Driver::new(policy.build().unwrap())
}

fn reqwest_on(driver: Driver) -> ClientWithMiddleware {
    redial::driver::reqwest::client_with(driver, reqwest::ClientBuilder::no_proxy).unwrap()
}
