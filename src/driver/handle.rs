//! A key's retrier on the system's clock, with its hook.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use super::clock::{seed, tokio_now};
use super::event::Event;
use crate::client::Machine;
use crate::{Charge, Policy, Retrier, Step, Usage};

type Hook = Arc<dyn Fn(&Event<'_>) + Send + Sync>;

/// Runs calls on one API key, on the system's clock. Clones share the key's state.
///
/// ```
/// use redial::driver::{Driver, Failed};
/// use redial::{CallOptions, Policy};
///
/// let driver = Driver::new(Policy::http()).on_event(|event| eprintln!("{event}"));
/// let (status, _headers, body) = driver.run(CallOptions::new(), |attempt| {
///     // Send the request here, with `attempt.timeout`.
///     let status = if attempt.number == 1 { 429 } else { 200 };
///     Ok::<_, Failed<std::io::Error>>((status, (), "hello"))
/// })?;
/// assert_eq!((status, body), (200, "hello"));
/// assert_eq!(driver.usage().retries, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Driver {
    pub(super) retrier: Retrier,
    hook: Option<Hook>,
    #[cfg(feature = "fleet")]
    fleet: Option<Arc<super::fleet::Membership>>,
}

impl Driver {
    /// A driver for an idle key, with a fresh seed.
    pub fn new(policy: Policy) -> Self {
        Retrier::new(policy, seed()).into()
    }

    /// Calls `hook` for each send, wait and end, on the thread or task that runs the call.
    #[must_use]
    pub fn on_event(mut self, hook: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.hook = Some(Arc::new(hook));
        self
    }

    /// The key's state. Give its methods the time from [`now`](super::now).
    pub fn retrier(&self) -> &Retrier {
        &self.retrier
    }

    /// The driver of the key that [`CallOptions::key`](crate::CallOptions::key) names by `label`.
    #[must_use]
    pub fn key(&self, label: impl AsRef<[u8]>) -> Self {
        Self { retrier: self.retrier.key(label), ..self.clone() }
    }

    /// The key's counters and limits at present. In a fleet it asks the store for the month's
    /// count and the pause, and blocks for up to the store's timeout.
    pub fn usage(&self) -> Usage {
        #[cfg(feature = "fleet")]
        self.catch_up_with_fleet();
        self.retrier.usage(tokio_now())
    }

    /// Takes the `rate_limit`, `max_in_flight` and `quota` of `limits`, for waiting calls too.
    pub fn set_limits(&self, limits: &Policy) {
        self.retrier.set_limits(limits, tokio_now());
    }

    /// Replaces a call's estimated cost with the `actual` one. The reqwest and tower drivers leave
    /// the `charge` in the extensions of a success that had a cost.
    pub fn correct_cost(&self, charge: Charge, actual: u64) {
        self.retrier.correct_cost(charge, actual, tokio_now());
    }

    /// Sets this month's count, from the API's own usage figures for instance. In a fleet it sets
    /// the store's too, and blocks for up to the store's timeout.
    pub fn set_month_count(&self, count: u64) {
        self.retrier.set_month_count(count, tokio_now());
        #[cfg(feature = "fleet")]
        self.catch_up_with_fleet();
    }

    /// Ends the key's pause. In a fleet it ends the store's too, and blocks for up to the store's timeout.
    pub fn lift_pause(&self) {
        self.retrier.lift_pause();
        #[cfg(feature = "fleet")]
        self.catch_up_with_fleet();
    }

    #[inline]
    pub(super) fn report_step<R: Borrow<Retrier>>(&self, call: &Machine<R>, step: &Step) {
        if let Some(event) = Event::of_machine(call, step) {
            #[cfg(feature = "fleet")]
            self.report_fleet_changes();
            self.emit(&event);
        }
    }

    fn emit(&self, event: &Event<'_>) {
        #[cfg(feature = "tracing")]
        event.trace();
        if let Some(hook) = &self.hook {
            hook(event);
        }
    }
}

#[cfg(feature = "fleet")]
impl Driver {
    /// Shares the key's rate limits, pauses and monthly count with every process that gives the same
    /// Valkey or Redis `url` and the same `name`. So it does for each labelled key. `docs/fleet.md`
    /// has the details.
    ///
    /// The first driver to give a URL connects, and blocks until the store answers or proves too
    /// slow, which takes 500 ms unless the URL ends in `?timeout_ms=N`. While the store is
    /// down, calls go on under the local limits, and the hook hears [`Event::FleetDown`].
    /// The name is stored, so don't use the API key.
    ///
    /// # Errors
    /// If the URL or the name is invalid, or if the store answers and will never be of use.
    ///
    /// ```no_run
    /// use redial::Policy;
    /// use redial::driver::Driver;
    ///
    /// let driver = Driver::new(Policy::expand()).fleet("redis://127.0.0.1:6379", "crawler")?;
    /// # Ok::<(), redial::driver::FleetError>(())
    /// ```
    pub fn fleet(mut self, url: &str, name: &str) -> Result<Self, super::fleet::FleetError> {
        self.fleet = Some(super::fleet::Membership::join(&self.retrier, url, name)?.into());
        Ok(self)
    }

    /// Tells the hook what has changed in the fleet, for a loop of your own. It never blocks.
    pub fn report_fleet_changes(&self) {
        use crate::FleetHealth::{Down, Joining, Mismatched, Shared};
        for change in self.fleet.iter().flat_map(|fleet| fleet.take_changes()) {
            self.emit(&match &change {
                Down { cause } => Event::FleetDown { cause },
                Mismatched { cause } => Event::FleetMismatch { cause },
                Joining | Shared => Event::FleetUp,
            });
        }
    }

    fn catch_up_with_fleet(&self) {
        self.fleet.iter().for_each(|fleet| fleet.catch_up(&self.retrier));
        self.report_fleet_changes();
    }
}

/// Drives [`Policy::expand`].
impl Default for Driver {
    fn default() -> Self {
        Self::new(Policy::default())
    }
}

/// Drives a retrier with a seed of your own, or a restored one. Its clock must be [`now`](super::now).
impl From<Retrier> for Driver {
    fn from(retrier: Retrier) -> Self {
        Self {
            retrier,
            hook: None,
            #[cfg(feature = "fleet")]
            fleet: None,
        }
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}
