//! Events, for the logger `redial`.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;
use redial::driver::Event;

const DEBUG: u8 = 10;
const INFO: u8 = 20;
pub const WARNING: u8 = 30;

/// A stop is no warning, since its caller hears of it. Python prints warnings unless told not to.
pub fn event(py: Python<'_>, event: &Event<'_>) -> PyResult<()> {
    let (level, name) = match event {
        Event::Send { .. } => (DEBUG, "send"),
        Event::Done { .. } => (DEBUG, "done"),
        Event::Wait { .. } => (INFO, "wait"),
        Event::Stop(_) => (INFO, "stop"),
        Event::FleetUp => (INFO, "fleet"),
        _ => (WARNING, "fleet"),
    };
    line(py, level, name, event)
}

pub fn line(py: Python<'_>, level: u8, event: &str, text: &dyn ToString) -> PyResult<()> {
    let Logger { is_enabled_for, log } = logger(py)?;
    if is_enabled_for.call1(py, (level,))?.is_truthy(py)? {
        let extra = [("extra", [("redial_event", event)].into_py_dict(py)?)].into_py_dict(py)?;
        log.call(py, (level, "%s", text.to_string()), Some(&extra))?;
    }
    Ok(())
}

pub struct Logger {
    is_enabled_for: Py<PyAny>,
    log: Py<PyAny>,
}

/// The module asks for it when it is imported, so that no fork finds it half made.
pub fn logger(py: Python<'_>) -> PyResult<&'static Logger> {
    static LOGGER: PyOnceLock<Logger> = PyOnceLock::new();
    LOGGER.get_or_try_init(py, || {
        let logger = py.import("logging")?.call_method1("getLogger", ("redial",))?.unbind();
        let is_enabled_for = logger.getattr(py, "isEnabledFor")?;
        Ok(Logger { is_enabled_for, log: logger.getattr(py, "log")? })
    })
}
