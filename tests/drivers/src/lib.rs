//! Compiles the Rust code in the docs as doctests. The drivers' own tests are in `tests/`.
#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/wrapping.md")]
struct Wrapping;

#[doc = include_str!("../../../docs/state.md")]
struct State;

#[doc = include_str!("../../../docs/fleet.md")]
struct Fleet;

#[doc = include_str!("../../../docs/expand.md")]
struct Expand;
