//! Fleets against a real store.

mod faults;
mod processes;
mod server;
mod sharing;
mod versions;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use redial::driver::{Driver, Event, Failed};
use redial::{CallOptions, Failure, Policy, Stop};

const TWO_AN_HOUR: &str = r#"{"rate_limit": {"requests": 2, "per_ms": 3600000, "margin": 0}}"#;
const OK: Result<(u16, &str), Failure> = Ok((200, ""));
const WAIT_A_DAY: Result<(u16, &str), Failure> = Ok((429, "86400"));
const LOG: &str = "redial:crawler:log";
/// The keys of the store's first version.
const STATE: &str = "redial:crawler:state";
const SENDS: &str = "redial:crawler:sends";

/// A driver with state of its own, as another process would have, and what it has said of the fleet.
struct Member {
    driver: Driver,
    said: Arc<Mutex<Vec<String>>>,
}

impl Member {
    fn new(url: &str, policy: &str) -> Self {
        Self::named(url, "crawler", policy)
    }

    fn named(url: &str, name: &str, policy: &str) -> Self {
        let said = Arc::<Mutex<Vec<_>>>::default();
        let log = said.clone();
        let driver = Driver::new(Policy::from_json(policy).unwrap()).on_event(move |event| {
            use Event::{FleetDown, FleetMismatch, FleetUp};
            if matches!(event, FleetDown { .. } | FleetUp | FleetMismatch { .. }) {
                log.lock().unwrap().push(event.to_string());
            }
        });
        Self { driver: driver.fleet(url, name).unwrap(), said }
    }

    /// One attempt, with a deadline that turns any long wait into a stop.
    fn call(&self, options: CallOptions, reply: Result<(u16, &str), Failure>) -> Result<(), Stop> {
        let options = options.max_attempts(1).deadline(Duration::from_secs(50));
        let send = |_| match reply {
            Ok((status, hint)) => Ok((status, [("Retry-After", hint)], "")),
            Err(failure) => Err(Failed { failure, error: () }),
        };
        self.driver.run(options, send).map(drop).map_err(|stopped| stopped.stop)
    }

    /// A refusal is reported after its call returns, and `usage` waits for that.
    fn tell_the_store(&self) {
        self.driver.usage();
    }

    fn succeed(&self) -> Result<(), Stop> {
        self.call(CallOptions::new(), OK)
    }

    /// How many calls succeed before one stops.
    fn count_successes(&self, options: CallOptions) -> usize {
        (0..1000).take_while(|_| self.call(options, OK).is_ok()).count()
    }

    fn said(&self) -> Vec<String> {
        self.said.lock().unwrap().clone()
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let met = (0..6_000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        condition()
    });
    assert!(met, "a minute went by");
}
