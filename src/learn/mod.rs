//! What redial infers from refusals and failures. It admits no one. `docs/crowds.md` explains the whole.
//!
//! Calls go as in a plain loop until there is [`Evidence`] of trouble. Then a [`Hold`] covers the
//! calls that met it. Its gate shuts until a probe is accepted. Between two such episodes the server
//! took just what it allows, so they measure a pace, or a cap on calls in flight.

mod cap;
mod episode;
mod evidence;
mod futility;
mod gate;
mod hold;
mod meter;
mod pace;

pub(crate) use evidence::Evidence;
pub(crate) use hold::Hold;
pub(crate) use meter::Meter;
use serde::{Deserialize, Serialize};

use crate::base::time::{Nanos, SECOND, Tick};
use crate::decide::{Outcome, Path, Pattern};

/// The calls that a hold covers. The default is all of its scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Coverage {
    /// With none, the hold is *wide*: it covers every route that `pattern` fits, but for those that are well.
    pub route: Option<u32>,
    pub pattern: Pattern,
}

/// What a hold has learned, to be saved or shared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Learned {
    pub coverage: Coverage,
    pub rate: Option<f64>,
    pub cap: Option<u32>,
    /// When a limit was last met.
    pub at: Tick,
}

/// What a hold needs to know of a send when its reply comes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    /// The hold that it was sent under, or 0, and its number there.
    pub hold: u32,
    number: u64,
    /// The calls that were in flight.
    pub others: u32,
    /// That is about the most that any send has had since the gate last opened.
    is_peak: bool,
    pub waited: bool,
    is_retry: bool,
}

impl Stamp {
    pub(crate) fn new(waited: bool, is_retry: bool) -> Self {
        Self { waited, is_retry, ..Self::default() }
    }
}

/// A send that the server refused, or failed as a whole.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub outcome: Outcome,
    pub send: Stamp,
    pub sent: Tick,
    pub path: Path,
    /// The server was reached.
    pub is_response: bool,
    pub hint: Option<Nanos>,
    /// The hint has paused the whole scope.
    pub pauses_scope: bool,
    /// It shows an advertised limit that has nothing left.
    pub is_spent: bool,
    /// The most calls in flight that the reply says are allowed.
    pub stated_cap: Option<u32>,
}

impl Refusal {
    fn may_be_limit(&self) -> bool {
        matches!(self.outcome, Outcome::Refused | Outcome::Overloaded)
    }

    /// For how long the hint says that the server is shut, though it may have been rounded up to a second.
    fn surely_shut(&self) -> Nanos {
        const DAY: Nanos = 86_400 * SECOND;
        self.hint.unwrap_or(0).min(DAY).saturating_sub(SECOND)
    }
}
