//! The loop around a real HTTP client: the only clocks, sleeps and sockets in redial.
//!
//! A [`Driver`] runs calls on one API key. [`Driver::run`] takes any closure that sends a request.

#![allow(clippy::disallowed_methods)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod blocking;
mod clock;
mod event;
#[cfg(any(feature = "reqwest", feature = "tower"))]
mod exchange;
#[cfg(feature = "fleet")]
mod fleet;
mod handle;
mod outcome;
#[cfg(feature = "reqwest")]
pub mod reqwest;
mod run;
#[cfg(feature = "tower")]
pub mod tower;

pub use blocking::Cancel;
pub use clock::{now, seed};
pub use event::Event;
#[cfg(feature = "fleet")]
pub use fleet::FleetError;
pub use handle::Driver;
pub use outcome::{AsReply, Attempt, Failed, Stopped};
