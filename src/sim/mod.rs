//! Calls on a virtual clock.

mod millis;
mod scenario;

pub use scenario::{CallRecord, Moment, Replay, Scenario, ScenarioError, SendRecord};
