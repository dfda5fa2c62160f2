//! Values on their way between Python and the core.

use std::fmt::Display;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBool, PyDict, PyString};
use redial::{Failure, FleetHealth, Retry, Stop, Usage, WaitReason};

pub fn value_error(cause: impl Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

pub fn type_error(name: &str, expected: &str, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(found) => PyTypeError::new_err(format!("{name} must be {expected}, not {found}")),
        Err(error) => error,
    }
}

/// `bytes`, or a `str` as UTF-8. Neither is copied.
pub enum Text {
    Bytes(PyBackedBytes),
    Str(PyBackedStr),
}

pub type Headers = Vec<(Text, Text)>;

impl Text {
    pub fn read(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyString>() {
            return Ok(Self::Str(value.extract()?));
        }
        value.extract().map(Self::Bytes).map_err(|_| type_error(name, "str or bytes", value))
    }
}

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::read("a body, a header or a label", &value)
    }
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Str(text) => text.as_bytes(),
        }
    }
}

/// The name of a failure, or a status, headers and a body.
pub enum Reply {
    Failure(Text),
    Response(u16, Headers, Text),
}

impl FromPyObject<'_, '_> for Reply {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyString>() {
            return Ok(Self::Failure(value.extract()?));
        }
        let (status, headers, body) = value.extract()?;
        Ok(Self::Response(whole("status", &status)?, headers, body))
    }
}

impl Reply {
    pub fn borrow(&self) -> PyResult<redial::Reply<'_>> {
        Ok(match self {
            Self::Failure(name) => failure(&String::from_utf8_lossy(name.as_ref()))?.into(),
            Self::Response(status, headers, body) => {
                redial::Reply::response(*status, headers, body.as_ref())
            }
        })
    }
}

pub fn failure(name: &str) -> PyResult<Failure> {
    serde_json::from_value(name.into()).map_err(|error| value_error(format!("failure: {error}")))
}

pub fn flag(name: &str, value: &Bound<'_, PyAny>) -> PyResult<bool> {
    value.extract().map_err(|_| type_error(name, "True or False", value))
}

pub fn whole<T: TryFrom<i128>>(name: &str, value: &Bound<'_, PyAny>) -> PyResult<T> {
    if value.is_instance_of::<PyBool>() || !value.hasattr("__index__")? {
        return Err(type_error(name, "an int", value));
    }
    let number = value.extract::<i128>().ok().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| value_error(format!("{name} is out of range: {value}")))
}

/// From seconds. Infinity is the longest duration.
pub fn duration(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Duration> {
    match value.extract::<f64>() {
        Ok(seconds) if !value.is_instance_of::<PyBool>() => match seconds {
            0.0.. => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            _ => Err(value_error(format!("{name} must be 0 seconds or more, not {seconds}"))),
        },
        _ => Err(type_error(name, "a number of seconds", value)),
    }
}

/// For a socket or a lock, which takes neither 0 nor much over 24 days as its timeout.
pub fn timeout(duration: Duration) -> f64 {
    duration.as_secs_f64().clamp(1e-6, 2e6)
}

fn seconds(duration: Option<Duration>) -> Option<f64> {
    duration.as_ref().map(Duration::as_secs_f64)
}

macro_rules! fields {
    ($py:expr, $($name:ident: $value:expr,)*) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($name), $value)?;)*
        Ok(fields)
    }};
}

pub fn stop<'py>(py: Python<'py>, stop: &Stop) -> PyResult<Bound<'py, PyDict>> {
    fields! { py,
        reason: stop.reason().as_str(),
        message: stop.to_string(),
        retry_in: seconds(stop.retry_in()),
        retryable: stop.is_retryable(),
        may_have_run: stop.may_have_run(),
        forbids_retry: stop.forbids_retry(),
        held_by: stop.held_by().map(WaitReason::as_str),
        call_id: stop.call_id(),
        attempts: stop.attempts(),
        status: stop.status(),
        tag: stop.tag(),
        failure: stop.failure().map(Failure::as_str),
        body: stop.body(),
    }
}

pub fn retry<'py>(py: Python<'py>, retry: &Retry) -> PyResult<Bound<'py, PyDict>> {
    fields! { py,
        delay: retry.delay().as_secs_f64(),
        reason: retry.reason().as_str(),
        message: retry.to_string(),
        is_throttle: retry.is_throttle(),
        may_have_run: retry.may_have_run(),
        tag: retry.tag(),
    }
}

pub fn usage<'py>(py: Python<'py>, usage: &Usage) -> PyResult<Bound<'py, PyDict>> {
    let fleet = usage.fleet.as_ref().map(|health| match health {
        FleetHealth::Shared => ("shared", None),
        FleetHealth::Mismatched { cause, .. } => ("mismatched", Some(cause.to_string())),
        FleetHealth::Down { cause, .. } => ("down", Some(cause.to_string())),
        _ => ("joining", None),
    });
    let (fleet, fleet_problem) = fleet.unzip();
    fields! { py,
        sends: usage.sends,
        retries: usage.retries,
        throttles: usage.throttles,
        waiting: usage.waiting,
        held_by: usage.held_by.map(WaitReason::as_str),
        room: usage.room,
        in_flight: usage.in_flight,
        max_in_flight: usage.max_in_flight,
        learned_rate: usage.learned_rate,
        learned_in_flight: usage.learned_in_flight,
        advertised_remaining: usage.advertised_remaining,
        outage_for: seconds(usage.outage_for),
        month_count: usage.month_count,
        month_limit: usage.month_limit,
        tokens: usage.tokens,
        paused_for: seconds(usage.paused_for),
        breaker_open_for: seconds(usage.breaker_open_for),
        keys: usage.keys,
        fleet: fleet,
        fleet_problem: fleet_problem.flatten(),
    }
}
