//! The timeouts of a client that can only time each operation on a socket.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Pool,
    Connect,
    Write,
    Read,
}

impl Phase {
    pub fn named(name: &str) -> Self {
        match name {
            "pool" => Self::Pool,
            "connect" => Self::Connect,
            "write" => Self::Write,
            _ => Self::Read,
        }
    }

    /// As httpx's exceptions have it.
    pub fn title(self) -> &'static str {
        ["Pool", "Connect", "Write", "Read"][self as usize]
    }
}

/// Those that the caller gave to the client. Each takes the place of the policy's in its phase.
#[derive(Default)]
pub struct OwnTimeouts([Option<Duration>; 4]);

impl OwnTimeouts {
    /// From seconds by the name of the phase, where `None` is no limit.
    pub fn read(given: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut own = Self::default();
        for (name, seconds) in given {
            let limit =
                if seconds.is_none() { Duration::MAX } else { duration("timeout", &seconds)? };
            own.0[Phase::named(name.extract()?) as usize] = Some(limit);
        }
        Ok(own)
    }

    pub fn of(&self, phase: Phase) -> Option<Duration> {
        self.0[phase as usize]
    }

    /// The attempt's timeout that cuts none of them short, if the caller has timed the answer.
    pub fn attempt_timeout(&self) -> Option<Duration> {
        self.of(Phase::Read).and(self.0.into_iter().flatten().max())
    }
}
