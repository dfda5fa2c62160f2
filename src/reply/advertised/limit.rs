//! One advertised limit, and the wait that a spent one asks for.

use smallvec::SmallVec;

use crate::base::time::{Nanos, scale};

/// The part of a limit that a call is taken to need, where its cost is not known.
const UNKNOWN_SHARE: f64 = 0.1;

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Requests,
    /// What a call says that it costs, such as tokens.
    Cost,
    InFlight,
}

/// What happens at a limit's reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Refill {
    /// The window ends, or some of the quota returns.
    #[default]
    AtReset,
    /// It has been refilling evenly, and is full.
    UntilFull,
}

/// One counter of the server's, as one response shows it. What is absent or absurd is `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Advertised {
    /// Tells counters apart.
    pub id: u32,
    /// The server named it, so other routes may have other counters.
    pub is_named: bool,
    pub unit: Unit,
    pub refill: Refill,
    /// At least 1, and no less than `remaining`.
    pub limit: Option<f64>,
    pub remaining: Option<f64>,
    /// From the reply, and never early. At most a year.
    pub reset: Option<Nanos>,
    /// More than 0, and at most a year.
    pub window: Option<Nanos>,
}

pub(crate) type Adverts = SmallVec<[Advertised; 4]>;

/// What a reply's rule says of the limits that it advertises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    /// It is no refusal.
    None,
    /// Some limit refused it.
    Any,
    /// A limit on cost refused it, whatever seems to be left.
    Cost,
}

/// The hint of a reply to a call of this `cost`: the one `stated`, or else the longest wait for a
/// spent limit. A stated hint wins, so it also cuts short the reset of any limit that is spent.
pub(crate) fn hint(
    adverts: &mut Adverts,
    stated: Option<Nanos>,
    cost: u64,
    blame: Blame,
) -> Option<Nanos> {
    if stated.is_some() {
        for advert in adverts.iter_mut() {
            if advert.is_spent(cost, blame) && advert.share(cost).is_none() {
                advert.reset = advert.reset.min(stated);
            }
        }
        return stated;
    }
    let longest = |counts: &dyn Fn(&Advertised) -> bool| {
        let waits = adverts.iter().filter(|advert| counts(advert));
        // A reset that has passed is stale, and says nothing of when to come back.
        waits
            .filter_map(|advert| advert.share(cost).or(advert.reset))
            .filter(|&wait| wait > 0)
            .max()
    };
    // Some servers send a refusal's reset and nothing else.
    longest(&|advert| advert.is_spent(cost, blame))
        .or_else(|| longest(&|advert| blame != Blame::None && advert.remaining.is_none()))
}

impl Advertised {
    fn is_spent(&self, cost: u64, blame: Blame) -> bool {
        (self.unit == Unit::Cost && blame == Blame::Cost)
            || self.remaining.is_some_and(|left| left < self.need(cost).unwrap_or(1.0))
    }

    fn need(&self, cost: u64) -> Option<f64> {
        match self.unit {
            Unit::Cost => (cost > 0).then_some(cost as f64),
            Unit::Requests | Unit::InFlight => Some(1.0),
        }
    }

    /// How long until what the call lacks has come back, where the limit refills evenly.
    pub(super) fn share(&self, cost: u64) -> Option<Nanos> {
        let (limit, remaining) = (self.limit?, self.remaining?);
        let need = self.need(cost).unwrap_or(limit * UNKNOWN_SHARE);
        // Refused with enough left, the call must cost more than we think.
        let lacking = if need > remaining { need - remaining } else { need };
        let part = (lacking / (limit - remaining)).min(1.0);
        (self.refill == Refill::UntilFull).then_some(scale(self.reset?, part))
    }
}
