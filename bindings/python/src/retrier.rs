//! One key's state, which a forked process makes anew.

use std::collections::BTreeMap;
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use redial::Now;
use redial::driver::{self, Driver};

use crate::convert::{self, Text, value_error};
use crate::fork::ForkGuard;
use crate::log;
use crate::policy::Policy;

const FORKED: &str = "this process was forked, and now has a copy of the key's limits to itself; \
                      to share them among processes, give the Retrier a fleet";

#[pyclass(frozen, module = "redial._core")]
pub struct Retrier {
    policy: redial::Policy,
    /// The store's URL and the fleet's name.
    fleet: Option<(String, String)>,
    /// A test's virtual clock, which gives monotonic and Unix nanoseconds.
    clock: Option<Py<PyAny>>,
    /// No Python code runs while this is locked.
    state: Mutex<State>,
}

struct State {
    process: u32,
    driver: ForkGuard<Driver>,
    /// What `set_limits` was given, by label. The retrier's own key sorts first.
    limits: BTreeMap<Option<Vec<u8>>, redial::Policy>,
}

#[pymethods]
impl Retrier {
    #[new]
    #[pyo3(signature = (policy, state=None, fleet=None, *, seed=None, clock=None))]
    fn new(
        py: Python<'_>,
        policy: &Policy,
        state: Option<&Bound<'_, PyAny>>,
        fleet: Option<(String, String)>,
        seed: Option<u64>,
        clock: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let (policy, seed) = (policy.0.clone(), seed.unwrap_or_else(driver::seed));
        let saved = state.map(|state| Text::read("state", state)).transpose()?;
        let retrier = restore(&policy, seed, saved)?;
        let driver = py.detach(|| join(retrier, fleet.as_ref()))?;
        let state = Mutex::new(State { process: process::id(), driver, limits: BTreeMap::new() });
        Ok(Self { policy, fleet, clock, state })
    }

    fn usage<'py>(&self, py: Python<'py>, key: Option<Text>) -> PyResult<Bound<'py, PyDict>> {
        convert::usage(py, &self.ask(py, key, Driver::usage)?)
    }

    fn save(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.driver(py)?.retrier().save(driver::now()))
    }

    fn set_limits(&self, py: Python<'_>, limits: &Policy, key: Option<Text>) -> PyResult<()> {
        let label = key.as_ref().map(|key| key.as_ref().to_vec());
        self.ask(py, key, |driver| driver.set_limits(&limits.0))?;
        let mut state = self.state();
        if label.is_none() {
            state.limits.clear();
        }
        state.limits.insert(label, limits.0.clone());
        Ok(())
    }

    fn set_month_count(&self, count: &Bound<'_, PyAny>, key: Option<Text>) -> PyResult<()> {
        let (py, count) = (count.py(), convert::whole("count", count)?);
        self.ask(py, key, |driver| driver.set_month_count(count))
    }

    fn lift_pause(&self, py: Python<'_>, key: Option<Text>) -> PyResult<()> {
        self.ask(py, key, Driver::lift_pause)
    }
}

impl Retrier {
    pub fn in_fleet(&self) -> bool {
        self.fleet.is_some()
    }

    pub fn now(&self, py: Python<'_>) -> PyResult<Now> {
        let Some(clock) = &self.clock else { return Ok(driver::now()) };
        let (monotonic, unix) = clock.call0(py)?.extract(py)?;
        Ok(Now::from_nanos(monotonic, unix))
    }

    /// This process's driver.
    pub fn driver(&self, py: Python<'_>) -> PyResult<Driver> {
        let mut state = self.state();
        let is_forked = state.process != process::id();
        if is_forked {
            self.start_again(&mut state)?;
        }
        let driver = state.driver.get().cloned();
        drop(state);
        if is_forked && !self.in_fleet() {
            log::line(py, log::WARNING, "fork", &FORKED)?;
        }
        driver.ok_or_else(|| value_error("the retrier belongs to another process"))
    }

    /// Leaves behind the parent's calls, which would hold their places for good, and its jitter.
    /// What a fleet knew comes back from its store.
    fn start_again(&self, state: &mut State) -> PyResult<()> {
        let saved = state.driver.get().map(|parent| parent.retrier().save(driver::now()));
        let retrier = restore(&self.policy, driver::seed(), saved)?;
        for (label, limits) in &state.limits {
            let key = label.as_ref().map_or_else(|| retrier.clone(), |label| retrier.key(label));
            key.set_limits(limits, driver::now());
        }
        state.driver = join(retrier, self.fleet.as_ref())?;
        state.process = process::id();
        Ok(())
    }

    /// In a fleet the answer waits for the store, so other threads run meanwhile.
    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        key: Option<Text>,
        ask: impl FnOnce(&Driver) -> T + Send,
    ) -> PyResult<T> {
        let driver = self.driver(py)?;
        let driver = key.map_or_else(|| driver.clone(), |label| driver.key(label));
        Ok(if self.in_fleet() { py.detach(|| ask(&driver)) } else { ask(&driver) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A driver waits for its last report to reach the store, and the fleet's thread may need the GIL first.
impl Drop for Retrier {
    fn drop(&mut self) {
        if self.in_fleet() {
            let driver = self.state().driver.take();
            Python::try_attach(|py| py.detach(|| drop(driver)));
        }
    }
}

fn restore(
    policy: &redial::Policy,
    seed: u64,
    saved: Option<impl AsRef<[u8]>>,
) -> PyResult<redial::Retrier> {
    match saved {
        Some(saved) => redial::Retrier::restore(policy.clone(), seed, saved, driver::now()),
        None => Ok(redial::Retrier::new(policy.clone(), seed)),
    }
    .map_err(value_error)
}

fn join(retrier: redial::Retrier, fleet: Option<&(String, String)>) -> PyResult<ForkGuard<Driver>> {
    let driver = Driver::from(retrier);
    let Some((url, name)) = fleet else { return Ok(ForkGuard::new(driver, false)) };
    // Only the fleet's events come this way.
    let driver = driver.on_event(|event| {
        Python::try_attach(|py| {
            log::event(py, event).unwrap_or_else(|error| error.write_unraisable(py, None));
        });
    });
    Ok(ForkGuard::new(driver.fleet(url, name).map_err(value_error)?, true))
}
