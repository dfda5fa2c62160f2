//! The limits that a response advertises, and the wait that a spent one asks for.

mod limit;
mod read;
mod sources;

pub(crate) use limit::{Advertised, Adverts, Blame, Refill, Unit, hint};
pub(crate) use read::{LimitSource, Role};
pub(crate) use sources::LimitSources;
