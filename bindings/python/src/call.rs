//! One call. Each event answers with the name of the next step, and leaves its details in fields.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{mem, process};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;
use redial::attempt::{Exchange, Next, Response, Sending};
use redial::driver::Event;
use redial::redirect::Hop;
use redial::{BodySlot, CallOptions, Now, Request, Step, Stop};

use crate::convert::{self, Headers, Reply, Text, value_error};
use crate::fork::ForkGuard;
use crate::log;
use crate::options::Options;
use crate::retrier::Retrier;
use crate::timeouts::{OwnTimeouts, Phase};

type StepName = &'static str;

/// A longer wait for a connection was spent in the client's queue.
const MOMENT_NANOS: u64 = 100_000_000;

#[pyclass(module = "redial._core")]
pub struct Call {
    running: ForkGuard<Running>,
    /// It outlives the core's copy, so that no Python object is freed under the key's lock.
    waker: Option<Waker>,
    retrier: Py<Retrier>,
    /// The step's timeout or delay.
    time: Duration,
    body_idle: Duration,
    /// When the request was sent, or last moved.
    moved: Now,
    own: OwnTimeouts,
    /// What the client is doing, and since when.
    phase: (Phase, Now),
    /// The timeout of a read of the body, once the head has come.
    body_timeout: Option<Duration>,
    hop: Hop,
    stop: Option<Stop>,
}

struct Running {
    exchange: Exchange,
    slot: Option<BodySlot>,
}

#[pymethods]
impl Call {
    #[new]
    #[pyo3(signature = (retrier, options, request=None, replayable=true, timeouts=None))]
    fn new(
        retrier: Py<Retrier>,
        options: &Bound<'_, PyDict>,
        request: Option<(PyBackedStr, PyBackedStr, Headers, Text)>,
        replayable: bool,
        timeouts: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (py, key) = (options.py(), retrier.get());
        let own = timeouts.map(OwnTimeouts::read).transpose()?.unwrap_or_default();
        let defaults = own
            .attempt_timeout()
            .into_iter()
            .fold(CallOptions::new(), CallOptions::attempt_timeout);
        let Options { call: mut options, sending } = Options::read_over(defaults, options)?;
        let (driver, now) = (key.driver(py)?, key.now(py)?);
        if let Some((method, url, headers, body)) = &request {
            let request = Request::new(method, url).headers(headers).body(body.as_ref());
            options = options.describe(driver.retrier().policy(), &request);
        }
        let sending = Sending { one_shot_body: !replayable, ..sending };
        let exchange = Exchange::described(driver.retrier(), options, sending, now);
        Ok(Self {
            running: ForkGuard::new(Running { exchange, slot: None }, key.in_fleet()),
            waker: None,
            retrier,
            time: Duration::ZERO,
            body_idle: Duration::ZERO,
            moved: now,
            own,
            phase: (Phase::Read, now),
            body_timeout: None,
            hop: Hop::default(),
            stop: None,
        })
    }

    fn poll(&mut self, py: Python<'_>) -> PyResult<StepName> {
        self.advance(py, Exchange::poll)
    }

    fn response(
        &mut self,
        py: Python<'_>,
        head: (u16, Headers, Option<(PyBackedStr, PyBackedStr)>),
        body: &[u8],
        more: bool,
    ) -> PyResult<StepName> {
        let (status, headers, redirect) = &head;
        let redirect = redirect.as_ref().map(|(from, to)| (&**from, &**to));
        let response = Response { status: *status, headers, body, more, redirect };
        let idle = self.own.of(Phase::Read).unwrap_or(self.body_idle);
        let step = self.advance(py, |exchange, now| exchange.response(response, now))?;
        // A timeout breaks the connection. That is too much for a success that is only slow to
        // begin, but an error's body must not hold up its retry.
        self.body_timeout = match step {
            "send" | "follow" => None,
            "read" if *status >= 400 => Some(idle.min(self.time)),
            _ => Some(idle),
        };
        Ok(step)
    }

    fn failure(&mut self, py: Python<'_>, name: &str) -> PyResult<StepName> {
        if name == "refused" {
            return self.advance(py, |exchange, now| exchange.refused(true, now));
        }
        let failure = convert::failure(name)?;
        self.advance(py, |exchange, now| exchange.failure(failure, now))
    }

    /// Ends the attempt with a whole reply. Poll for the next step.
    fn reply(&mut self, py: Python<'_>, reply: Reply, redirected: Option<u16>) -> PyResult<()> {
        let (now, exchange) = (self.now(py)?, &mut self.running()?.exchange);
        if let Some(status) = redirected {
            exchange.redirected(status, "", "");
        }
        exchange.handle_reply(exchange.call().attempts(), reply.borrow()?, now).map_err(value_error)
    }

    /// The seconds that the attempt has left, or 0. If the request has `moved`, they start again.
    fn time_left(&mut self, py: Python<'_>, moved: bool) -> PyResult<f64> {
        let left = self.left(self.now(py)?, moved || self.phase.0 == Phase::Pool)?;
        Ok(if left.is_zero() { 0.0 } else { convert::timeout(left) })
    }

    fn until_deadline(&mut self, py: Python<'_>) -> PyResult<f64> {
        let now = self.now(py)?;
        Ok(convert::timeout(self.running()?.exchange.until_deadline(now)))
    }

    /// The timeout of a phase that begins now. It stands in for a dict's `get`.
    #[pyo3(signature = (phase, _default=None))]
    fn timeout(&mut self, py: Python<'_>, phase: &str, _default: Option<f64>) -> PyResult<f64> {
        if let Some(timeout) = self.body_timeout {
            return Ok(convert::timeout(timeout));
        }
        let (phase, now) = (Phase::named(phase), self.now(py)?);
        let (before, since) = mem::replace(&mut self.phase, (phase, now));
        let lasted = now.monotonic_nanos().saturating_sub(since.monotonic_nanos());
        let (own, was_queued) =
            (self.own.of(phase), before == Phase::Pool && lasted > MOMENT_NANOS);
        let left = self.left(now, was_queued || own.is_some())?;
        Ok(convert::timeout(own.map_or(left, |own| own.min(left))))
    }

    /// After a wait, asks for `wake(None)` if the turn comes early. Any thread may call it.
    fn wake_with(&mut self, wake: Py<PyAny>) -> PyResult<()> {
        let waker = Waker::from(Arc::new(Callback { wake, process: process::id() }));
        self.running()?.exchange.wake_with(&waker);
        self.waker = Some(waker);
        Ok(())
    }

    /// Gives up, unless the call has ended, and frees its place or its body's slot.
    fn close(&mut self, py: Python<'_>) -> PyResult<()> {
        let now = self.now(py)?;
        let Some(running) = self.running.get() else { return Ok(()) };
        running.slot = None;
        running.exchange.cancel(now);
        match running.exchange.poll(now) {
            next @ Next::Step(Step::Stop(_)) if self.stop.is_none() => {
                self.take(py, next, now).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Says that a read of the answer's body begins or ends.
    fn reading(&mut self, py: Python<'_>, reading: bool) -> PyResult<()> {
        let now = self.now(py)?;
        if let Some(slot) = &mut self.running()?.slot {
            slot.reading(reading, now);
        }
        Ok(())
    }

    fn correct_cost(&mut self, py: Python<'_>, cost: &Bound<'_, PyAny>) -> PyResult<()> {
        let cost = convert::whole("cost", cost)?;
        if let Some(charge) = self.running()?.exchange.call().charge() {
            self.retrier.get().driver(py)?.correct_cost(charge, cost);
        }
        Ok(())
    }

    fn keeps(&self, header: Text) -> bool {
        self.hop.keeps(&String::from_utf8_lossy(header.as_ref()))
    }

    fn stop<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.stop.as_ref().map(|stop| convert::stop(py, stop)).transpose()
    }

    #[getter]
    fn seconds(&self) -> f64 {
        convert::timeout(self.time)
    }

    #[getter]
    fn nanos(&self) -> u128 {
        self.time.as_nanos()
    }

    #[getter]
    fn phase(&self) -> &str {
        self.phase.0.title()
    }

    #[getter]
    fn as_get(&self) -> bool {
        self.hop.as_get
    }

    #[getter]
    fn other_origin(&self) -> bool {
        self.hop.other_origin
    }

    #[getter]
    fn attempts(&mut self) -> PyResult<u32> {
        Ok(self.running()?.exchange.call().attempts())
    }

    #[getter]
    fn holds_slot(&mut self) -> PyResult<bool> {
        Ok(self.running()?.slot.is_some())
    }
}

impl Call {
    fn now(&self, py: Python<'_>) -> PyResult<Now> {
        self.retrier.get().now(py)
    }

    fn running(&mut self) -> PyResult<&mut Running> {
        let problem = "a call in a fleet can't go on in a process that was forked after it began";
        self.running.get().ok_or_else(|| PyRuntimeError::new_err(problem))
    }

    fn left(&mut self, now: Now, moved: bool) -> PyResult<Duration> {
        let at = if moved { now } else { self.moved };
        self.moved = at;
        Ok(self.running()?.exchange.progress(at, now))
    }

    fn advance(
        &mut self,
        py: Python<'_>,
        event: impl FnOnce(&mut Exchange, Now) -> Next,
    ) -> PyResult<StepName> {
        let now = self.now(py)?;
        let next = event(&mut self.running()?.exchange, now);
        if self.retrier.get().in_fleet() {
            self.retrier.get().driver(py)?.report_fleet_changes();
        }
        self.take(py, next, now)
    }

    fn take(&mut self, py: Python<'_>, next: Next, now: Now) -> PyResult<StepName> {
        let name = match &next {
            &Next::Step(Step::Send { timeout, body_idle, .. }) => {
                (self.time, self.body_idle) = (timeout, body_idle);
                (self.moved, self.hop) = (now, Hop::default());
                "send"
            }
            &Next::Follow { hop, .. } => {
                self.hop = hop;
                "follow"
            }
            Next::Resend { .. } => "resend",
            &Next::Read { wait } => {
                self.time = wait;
                "read"
            }
            &Next::Step(Step::Wait { delay, .. } | Step::InFlight { delay, .. }) => {
                self.time = delay;
                "wait"
            }
            Next::Step(Step::Done) => {
                let running = self.running()?;
                running.slot = running.exchange.call().body_slot();
                "end"
            }
            Next::Step(Step::Stop(stop)) => {
                self.stop = Some(stop.clone());
                "end"
            }
        };
        if matches!(name, "send" | "follow" | "resend") {
            (self.phase, self.body_timeout) = ((Phase::Read, now), None);
        }
        if let Next::Step(step) = &next
            && let Some(event) = Event::of(self.running()?.exchange.call(), step)
        {
            log::event(py, &event)?;
        }
        Ok(name)
    }
}

struct Callback {
    wake: Py<PyAny>,
    process: u32,
}

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        // A fork leaves the sleeper behind.
        if self.process != process::id() {
            return;
        }
        Python::try_attach(move |py| {
            if let Err(error) = self.wake.call1(py, (py.None(),)) {
                error.write_unraisable(py, None);
            }
            // Without the GIL this would take a lock of PyO3's, which a fork might catch held.
            drop(self);
        });
    }
}
