//! What a driver reports to its hook and to `tracing`.

use std::fmt;
use std::time::Duration;

use crate::base::stop::Spoken;
use crate::base::time::nanos;
use crate::{Printable, Stop, WaitReason};

/// Something that a driver did, for [`Driver::on_event`](super::Driver::on_event).
///
/// It holds nothing of the request, and prints as one line that is safe to log.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A call is about to wait.
    #[non_exhaustive]
    Wait {
        /// The attempt that it waits to send.
        attempt: u32,
        /// Why.
        reason: WaitReason,
        /// How long.
        delay: Duration,
        /// The status of the last attempt's response, if it brought one.
        status: Option<u16>,
        /// That response's tag.
        tag: Option<&'a str>,
    },
    /// A call has stopped.
    Stop(&'a Stop),
    /// The fleet's store is of no use, so calls go on under the local limits alone.
    #[cfg(feature = "fleet")]
    #[non_exhaustive]
    FleetDown {
        /// What is wrong.
        cause: &'a str,
    },
    /// The fleet's store answers again.
    #[cfg(feature = "fleet")]
    FleetUp,
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Wait { attempt, reason, delay, status, tag } => {
                write!(
                    f,
                    "attempt {attempt} waits {} ({})",
                    Spoken(nanos(delay)),
                    reason.as_str()
                )?;
                status.map_or(Ok(()), |status| write!(f, " after {status}"))?;
                tag.map_or(Ok(()), |tag| write!(f, " {}", Printable(tag)))
            }
            Self::Stop(stop) => write!(f, "stopped ({}): {stop}", stop.reason().as_str()),
            #[cfg(feature = "fleet")]
            Self::FleetDown { cause } => write!(f, "only the local limits hold: {cause}"),
            #[cfg(feature = "fleet")]
            Self::FleetUp => f.write_str("the fleet's limits hold again"),
        }
    }
}

#[cfg(feature = "tracing")]
impl Event<'_> {
    pub(super) fn trace(&self) {
        let millis = |wait: Duration| nanos(wait).div_ceil(crate::base::time::MILLISECOND);
        let shown = |tag| tracing::field::display(Printable(tag));
        match *self {
            Self::Wait { attempt, reason, delay, status, tag } => tracing::info!(
                target: "redial",
                attempt,
                reason = reason.as_str(),
                delay_ms = millis(delay),
                status,
                tag = tag.map(shown),
                "waiting"
            ),
            Self::Stop(stop) => tracing::warn!(
                target: "redial",
                attempt = stop.attempts(),
                reason = stop.reason().as_str(),
                retry_in_ms = stop.retry_in().map(millis),
                may_have_run = stop.may_have_run(),
                status = stop.status(),
                tag = stop.tag().map(shown),
                "stopped"
            ),
            #[cfg(feature = "fleet")]
            Self::FleetDown { cause } => tracing::warn!(target: "redial", cause, "fleet down"),
            #[cfg(feature = "fleet")]
            Self::FleetUp => tracing::info!(target: "redial", "fleet up"),
        }
    }
}
