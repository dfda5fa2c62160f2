//! `redial._core`: the core, for the Python package beside it. `redial/_core.pyi` has its types.
//!
//! A thread holds the GIL while it holds a lock of the core's, so no fork finds one locked. The
//! exception is a fleet, which has a thread of its own: see [`fork`].

mod call;
mod convert;
mod fork;
mod log;
mod options;
mod policy;
mod retrier;
mod timeouts;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;
    use pyo3::types::PyDict;
    use redial::expand::ApiError;
    use redial::{Decision, Request, Situation, driver};

    use crate::convert::{self, Headers, Reply, Text, value_error};
    use crate::options::Options;

    #[pymodule_export]
    use crate::{call::Call, policy::Policy, retrier::Retrier};

    #[pymodule_export]
    const MAX_BODY: usize = redial::MAX_BODY;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::log::logger(module.py()).map(drop)
    }

    #[pyfunction]
    fn check_options(options: &Bound<'_, PyDict>) -> PyResult<()> {
        Options::read(options).map(drop)
    }

    /// The name of the decision's class, and its fields.
    #[pyfunction]
    fn decide<'py>(
        policy: &Policy,
        reply: Reply,
        request: Option<(String, String, Headers)>,
        situation: (Bound<'py, PyAny>, Bound<'py, PyAny>, bool),
        options: &Bound<'py, PyDict>,
    ) -> PyResult<(&'static str, Bound<'py, PyDict>)> {
        let (py, (attempt, elapsed, may_have_run)) = (options.py(), situation);
        let attempt = convert::whole("attempt", &attempt)?;
        let mut situation = Situation::new(attempt, driver::now(), driver::seed());
        situation.now = situation.started + convert::duration("elapsed", &elapsed)?;
        (situation.sent, situation.may_have_run) = (situation.now, may_have_run);
        situation.options = Options::read(options)?.call;
        if let Some((method, url, headers)) = &request {
            let request = Request::new(method, url).headers(headers);
            situation.options = situation.options.describe(&policy.0, &request);
        }
        Ok(match redial::decide(&policy.0, reply.borrow()?, &situation).map_err(value_error)? {
            Decision::Done => ("Done", PyDict::new(py)),
            Decision::Retry(retry) => ("Retry", convert::retry(py, &retry)?),
            Decision::Stop(stop) => ("Stop", convert::stop(py, &stop)?),
        })
    }

    /// An error of the Expand API: its message, and its fields as JSON.
    #[pyfunction]
    fn expand_error(status: &Bound<'_, PyAny>, body: Text) -> PyResult<(String, String)> {
        let error = ApiError::new(convert::whole("status", status)?, body.as_ref());
        let fields = serde_json::json!({
            "kind": error.kind(),
            "http_status": error.status(),
            "tag": error.tag(),
            "text": error.text(),
            "retryable": error.retryable(),
            "retry_after": error.retry_after().map(|wait| wait.as_secs_f64()),
        });
        Ok((error.to_string(), fields.to_string()))
    }
}
