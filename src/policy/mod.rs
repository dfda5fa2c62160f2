//! Rules as data: load, validate, and match a request or a reply.
//!
//! `document` parses the JSON and merges it over what it extends. Each part of the [`Settings`] then
//! reads its own keys through a `Node`, which names the key in any error.

mod builder;
mod condition;
mod cost;
mod document;
mod error;
mod load;
mod meaning;
mod node;
mod request;
mod review;
mod route;
mod rule;
mod rules;
mod settings;
mod sources;

#[cfg(doctest)]
#[doc = include_str!("../../docs/policies.md")]
struct Manual;

pub use builder::{PolicyBuilder, RuleBuilder};
pub use error::PolicyError;
pub use load::Policy;
pub(crate) use meaning::{Context, Meaning};
pub(crate) use route::Routes;
pub use rule::Action;
pub(crate) use rule::Strain;
pub(crate) use settings::{BreakerSettings, BudgetSettings, Quota, RateLimit, Settings};
