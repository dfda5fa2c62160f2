//! An embeddable retry and error policy for HTTP APIs.
//!
//! redial is a state machine. It takes responses and the time, and answers **send**, **wait**,
//! **done** or **stop**. It obeys the server's hints, finds a key's limits, holds calls through an
//! outage, and never repeats a request that may have run unless you say that this is harmless.
//!
//! - A [`Policy`] is data: what each reply means, and how long to wait.
//! - A [`Retrier`] holds what all calls on one API key share.
//! - A [`Call`] is one request's state machine, and a [`Stop`] says why it ended without an answer.
//! - [`decide`] judges one reply with no state, for an SDK that has its own loop.
//!
//! None of these reads a clock, sleeps, draws entropy or touches a socket. The [`driver`] module
//! does, and is where most programs start. Building requests, authentication, caching and hedging
//! are out of scope.
//!
//! # The loop beneath every driver
//!
//! ```
//! use redial::{CallOptions, Now, Policy, Reply, Retrier, Step};
//!
//! let mut now = Now::from_nanos(0, 0); // a virtual clock; `driver::now()` reads the real one
//! let mut statuses = [529, 200].into_iter(); // stands in for an HTTP client
//!
//! let retrier = Retrier::new(Policy::expand(), 1); // one for each API key
//! let mut call = retrier.call(CallOptions::new(), now);
//! loop {
//!     match call.poll(now) {
//!         Step::Send { attempt, .. } => {
//!             let reply = Reply::status(statuses.next().unwrap());
//!             call.handle_reply(attempt, reply, now)?;
//!         }
//!         // Only an event loop sees InFlight: it polls while its request is out.
//!         Step::Wait { delay, .. } | Step::InFlight { delay, .. } => now = now + delay,
//!         Step::Done => break,
//!         Step::Stop(stop) => return Err(stop.into()),
//!     }
//! }
//! assert_eq!(call.attempts(), 2);
//! assert!(now.monotonic_nanos() >= 5_000_000_000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! None is on by default, and without them there is no runtime, HTTP client, TLS or `unsafe`.
//!
//! | feature | adds |
//! |---|---|
//! | `http` | `http::HeaderMap` and `http::Response` as input |
//! | `tokio` | `Driver::run_async`, around any future |
//! | `reqwest` | a `reqwest-middleware` middleware, and a safely configured client |
//! | `tower` | a `tower` layer over `http` types |
//! | `tracing` | an event for each send, wait and end |
//! | `fleet` | one key's limits shared among processes, through Valkey or Redis |
//! | `schema` | the JSON Schema of a policy |
//! | `sim` | scenarios and the simulator |
//! | `cli` | the `redial` command |
//! | `capi` | the C ABI |

#![deny(clippy::disallowed_methods)]
#![cfg_attr(not(feature = "capi"), forbid(unsafe_code))]

pub mod attempt;
mod base;
#[cfg(feature = "capi")]
mod capi;
mod client;
mod decide;
pub mod driver;
pub mod expand;
mod key;
mod learn;
mod limits;
mod policy;
mod reply;
#[cfg(feature = "sim")]
pub mod sim;

pub use attempt::{MAX_RESENDS, redirect};
pub use base::step::{Phase, Step};
pub use base::stop::{Stop, StopReason};
pub use base::text::Printable;
pub use base::time::Now;
pub use base::wait::WaitReason;
pub use client::{BodySlot, Call, Charge, Retrier};
pub use decide::{CallOptions, Decision, Retry, Situation, decide};
pub use key::saved::RestoreError;
pub use key::{FleetHealth, Usage};
pub use policy::{Action, Policy, PolicyBuilder, PolicyError, RuleBuilder};
pub use reply::{Failure, Headers, MAX_BODY, Reply, ReplyError};
pub use reply::{MAX_BODY_WAIT, Request};
