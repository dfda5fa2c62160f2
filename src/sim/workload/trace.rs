//! A run, step by step.

use std::time::Duration;

use crate::{Failure, Step, Usage};

/// One thing that happened to a call, from [`Workload::run_traced`](super::Workload::run_traced).
#[derive(Debug)]
#[non_exhaustive]
pub struct Trace<'a> {
    /// The time since the run began.
    pub at: Duration,
    /// The call's place in the order in which calls fall due, from 0.
    pub call: u32,
    /// How many sends the call has been granted.
    pub attempts: u32,
    /// What happened.
    pub event: TraceEvent<'a>,
    /// The figures of the call's process, just afterwards.
    pub usage: Usage,
}

/// What a [`Trace`] tells of.
#[derive(Debug)]
pub enum TraceEvent<'a> {
    /// The call was polled, and answered this.
    Step(&'a Step),
    /// It was given a response with this status and these headers.
    Response(u16, &'a [(String, String)]),
    /// Its attempt brought no response.
    Failure(Failure),
}
