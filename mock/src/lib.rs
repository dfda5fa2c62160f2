//! A mock HTTP/1.1 server on loopback, for redial's examples and tests.
//!
//! Rust starts a [`Mock`]. Other languages run the `redial-mock` command, which prints its base URL
//! as its first line and exits when its standard input closes (with `--stay`, when it is killed).
//!
//! ```
//! use serde_json::json;
//!
//! let mock = redial_mock::Mock::start();
//! let url = mock.script("busy", json!([{"status": 529}, {"body": "at last"}]));
//! assert_eq!(url, format!("{}/run/busy", mock.url()));
//! assert!(mock.arrivals("busy").is_empty());
//! ```
//!
//! # Scripts
//!
//! | request | effect |
//! |---|---|
//! | `PUT /script/NAME` | takes a JSON list of steps, and forgets the name's earlier arrivals |
//! | any method, `/run/NAME` | gets the steps in turn; the last repeats |
//! | `PUT /limit/NAME` | takes `{"requests": N, "per_ms": M}`: see [`Mock::limit`] |
//! | `GET /arrivals/NAME` | a JSON list of each [`Arrival`] |
//! | `GET /count/NAME` | the number of arrivals, as plain text |
//!
//! An unknown name gets 404, and a bad script 400 with the cause. A step's keys are all optional:
//!
//! | key | meaning |
//! |---|---|
//! | `status` | 200 if absent |
//! | `headers` | a list of `[name, value]`; `content-length` is added unless the list frames the body |
//! | `body` | text |
//! | `pad_to` | pad the body with spaces to this many bytes |
//! | `delay_ms` | wait before answering |
//! | `drop` | if `true`, read the whole request, then close with no reply byte |
//! | `stall_after` | send the head and this many bytes of the body, then hang |
//! | `cut_after` | send the head and this many bytes of the body, then close |

mod request;
mod routes;
mod script;
mod server;
mod step;
mod window;

use std::time::Duration;

pub use script::Arrival;
use server::Server;

/// A running mock. Dropping it closes its port and every connection.
pub struct Mock {
    server: Server,
}

impl Mock {
    /// Starts a mock on a free port of 127.0.0.1.
    ///
    /// # Panics
    /// If the system gives no socket or thread.
    pub fn start() -> Self {
        Self { server: Server::start().expect("the mock can't listen on loopback") }
    }

    /// The base URL, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// Sets the [steps](crate#scripts) of `name`, and returns the URL that plays them.
    ///
    /// # Panics
    /// If `steps` is not a list of steps.
    #[track_caller]
    pub fn script(&self, name: &str, steps: serde_json::Value) -> String {
        let steps = serde_json::from_value(steps).expect("a bad script");
        self.server.scripts().named(name).play(steps);
        format!("{}/run/{name}", self.url())
    }

    /// Puts a sliding window in front of `name`, which answers 200 if it has no steps.
    ///
    /// Excess gets Expand's 429, with `Retry-After` rounded up to seconds. It is an arrival, but
    /// takes no step and no room in the window.
    pub fn limit(&self, name: &str, requests: usize, per: Duration) {
        self.server.scripts().named(name).limit(requests, per);
    }

    /// Every request that has reached `name`, oldest first.
    ///
    /// # Panics
    /// If there is no such name, so that a typo can't pass for "nothing was sent".
    #[track_caller]
    pub fn arrivals(&self, name: &str) -> Vec<Arrival> {
        let arrivals = self.server.scripts().get(name).map(|script| script.arrivals.clone());
        arrivals.unwrap_or_else(|| panic!("no script is named {name:?}"))
    }
}
