//! A call's options, from keyword arguments.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use redial::CallOptions;
use redial::attempt::Sending;

use crate::convert::{Text, duration, flag, whole};

const NAMES: [&str; 11] = [
    "idempotent",
    "deadline",
    "max_queue",
    "max_attempts",
    "attempt_timeout",
    "min_attempt",
    "priority",
    "cost",
    "key",
    "scope",
    "follow_redirects",
];

pub struct Options {
    pub call: CallOptions,
    pub sending: Sending,
}

impl Options {
    pub fn read(given: &Bound<'_, PyDict>) -> PyResult<Self> {
        Self::read_over(CallOptions::new(), given)
    }

    pub fn read_over(mut call: CallOptions, given: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut sending = Sending::default();
        for (name, value) in given {
            let (name, value) = (name.extract::<&str>()?, &value);
            match name {
                _ if value.is_none() && NAMES.contains(&name) => {}
                "idempotent" => call = call.idempotent(flag(name, value)?),
                "deadline" => call = call.deadline(duration(name, value)?),
                "max_queue" => call = call.max_queue(duration(name, value)?),
                "max_attempts" => call = call.max_attempts(whole(name, value)?),
                "attempt_timeout" => call = call.attempt_timeout(duration(name, value)?),
                "min_attempt" => call = call.min_attempt(duration(name, value)?),
                "priority" => call = call.priority(whole(name, value)?),
                "cost" => call = call.cost(whole(name, value)?),
                "key" => call = call.key(Text::read(name, value)?),
                "scope" => call = call.scope(Text::read(name, value)?),
                "follow_redirects" => sending.follow_none = !flag(name, value)?,
                _ => {
                    let problem =
                        format!("there is no option {name:?}; there are {}", NAMES.join(", "));
                    return Err(PyTypeError::new_err(problem));
                }
            }
        }
        Ok(Self { call, sending })
    }
}
