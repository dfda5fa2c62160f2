//! Calls on a virtual clock: a [`Scenario`] scripts each reply, and a [`Workload`] meets a
//! simulated server.

mod agenda;
mod json;
mod scenario;
mod workload;

pub use scenario::{CallRecord, Moment, Replay, Scenario, ScenarioError, SendRecord};
pub use workload::{Counts, Limits, Report, Tally, Trace, TraceEvent, Workload, WorkloadError};
