//! Rules as data: load, validate, and match a request or a reply.
//!
//! `document` merges the JSON over what it extends. Each part of the [`Settings`] then
//! reads its own keys through a `Node`, which names the key in any error.

mod builder;
mod condition;
mod cost;
mod document;
mod load;
mod meaning;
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
pub use load::{Policy, PolicyError};
pub(crate) use meaning::{Context, Meaning};
pub(crate) use route::Routes;
pub use rule::Action;
pub(crate) use rule::Strain;
pub(crate) use settings::{BreakerSettings, BudgetSettings, Quota, RateLimit, Settings};
