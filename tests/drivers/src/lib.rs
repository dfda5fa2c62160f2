//! Compiles the guide's code as doctests. The drivers' own tests are in `tests/`.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/wrapping.md")]
struct Guide;
