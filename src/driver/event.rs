//! What a driver reports to its hook and to `tracing`.

use std::borrow::Borrow;
use std::fmt;
use std::time::Duration;

use crate::base::stop::Spoken;
use crate::base::time::nanos;
use crate::client::Machine;
use crate::{Call, Printable, Retrier, Step, Stop, WaitReason};

/// Something that a driver did, for [`Driver::on_event`](super::Driver::on_event).
///
/// It holds nothing of the request, and prints as one line that is safe to log.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A call is about to send.
    #[non_exhaustive]
    Send {
        /// The call's [id](crate::Call::id).
        call: u64,
        /// The attempt's number, from 1.
        attempt: u32,
    },
    /// A call has its answer.
    #[non_exhaustive]
    Done {
        /// The call's id.
        call: u64,
        /// How many sends it made.
        attempts: u32,
        /// The answer's status.
        status: u16,
    },
    /// A call is about to wait, for a reason that it has not waited for since its last send.
    #[non_exhaustive]
    Wait {
        /// The call's id.
        call: u64,
        /// The attempt that it waits to send.
        attempt: u32,
        /// Why.
        reason: WaitReason,
        /// How long, as far as is known.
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
    /// The processes of a fleet do not agree, or its store had lost part of the month's count.
    #[cfg(feature = "fleet")]
    #[non_exhaustive]
    FleetMismatch {
        /// On what, and what comes of it.
        cause: &'a str,
    },
}

impl<'a> Event<'a> {
    /// What there is to report of a call's step, for a loop of your own.
    pub fn of(call: &'a Call, step: &'a Step) -> Option<Self> {
        Self::of_machine(&call.0, step)
    }

    #[inline]
    pub(super) fn of_machine<R: Borrow<Retrier>>(
        call: &'a Machine<R>,
        step: &'a Step,
    ) -> Option<Self> {
        let (id, attempts) = (call.id(), call.attempts());
        Some(match *step {
            Step::Send { attempt, .. } => Self::Send { call: id, attempt },
            Step::Wait { is_new: false, .. } | Step::InFlight { .. } => return None,
            Step::Wait { reason, expected: delay, .. } => {
                let answered = call.history().failure.is_none();
                let status = call.history().status.filter(|_| answered);
                let tag = call.history().tag().filter(|_| answered);
                Self::Wait { call: id, attempt: attempts + 1, reason, delay, status, tag }
            }
            Step::Done => {
                Self::Done { call: id, attempts, status: call.history().status.unwrap_or(0) }
            }
            Step::Stop(ref stop) => Self::Stop(stop),
        })
    }
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Send { call, attempt } => write!(f, "call {call}: attempt {attempt} is sent"),
            Self::Done { call, attempts, status } => {
                write!(f, "call {call}: done with {status} on attempt {attempts}")
            }
            Self::Wait { call, attempt, reason, delay, status, tag } => {
                write!(
                    f,
                    "call {call}: attempt {attempt} waits {} ({})",
                    Spoken(nanos(delay)),
                    reason.as_str()
                )?;
                status.map_or(Ok(()), |status| write!(f, " after {status}"))?;
                tag.map_or(Ok(()), |tag| write!(f, " {}", Printable(tag)))
            }
            Self::Stop(stop) => {
                write!(f, "call {}: stopped ({}): {stop}", stop.call_id(), stop.reason().as_str())
            }
            #[cfg(feature = "fleet")]
            Self::FleetDown { cause } => write!(f, "only the local limits hold: {cause}"),
            #[cfg(feature = "fleet")]
            Self::FleetUp => f.write_str("the fleet's limits hold again"),
            #[cfg(feature = "fleet")]
            Self::FleetMismatch { cause } => write!(f, "the fleet is mismatched: {cause}"),
        }
    }
}

#[cfg(feature = "tracing")]
impl Event<'_> {
    pub(super) fn trace(&self) {
        let millis = |wait: Duration| nanos(wait).div_ceil(crate::base::time::MILLISECOND);
        let shown = |tag| tracing::field::display(Printable(tag));
        match *self {
            Self::Send { call, attempt } => {
                tracing::debug!(target: "redial", call, attempt, "sending")
            }
            Self::Done { call, attempts, status } => {
                tracing::debug!(target: "redial", call, attempt = attempts, status, "done");
            }
            Self::Wait { call, attempt, reason, delay, status, tag } => tracing::info!(
                target: "redial",
                call,
                attempt,
                reason = reason.as_str(),
                delay_ms = millis(delay),
                status,
                tag = tag.map(shown),
                "waiting"
            ),
            Self::Stop(stop) => tracing::warn!(
                target: "redial",
                call = stop.call_id(),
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
            #[cfg(feature = "fleet")]
            Self::FleetMismatch { cause } => {
                tracing::warn!(target: "redial", cause, "fleet mismatch")
            }
        }
    }
}
