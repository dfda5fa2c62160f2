//! The limits that a server advertises.

use smallvec::SmallVec;

use crate::base::time::Nanos;

/// The limits that one response advertises.
pub(crate) type Adverts = SmallVec<[Advertised; 2]>;

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Requests,
    Cost,
    InFlight,
}

/// What a limit's reset means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refill {
    /// The window ends then, or some quota returns.
    AtReset,
    UntilFull,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Advertised {
    /// Tells counters apart.
    pub id: u32,
    pub unit: Unit,
    pub refill: Refill,
    pub limit: Option<f64>,
    pub remaining: Option<f64>,
    /// From the reply; never early.
    pub reset: Option<Nanos>,
    pub window: Option<Nanos>,
}
