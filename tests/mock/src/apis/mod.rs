//! Stand-ins for real APIs.

mod expand;
mod github;
mod models;

pub(crate) use expand::Expand;
pub(crate) use github::GitHub;
pub(crate) use models::Models;
