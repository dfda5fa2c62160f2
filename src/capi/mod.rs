//! The C ABI. cbindgen turns these items and their docs into `include/redial.h`.
//!
//! The conventions at the top of the header (see `cbindgen.toml`) are the safety contract of every
//! function here: a pointer is NULL, or valid for what its type and length say.

#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]
#![allow(unsafe_op_in_unsafe_fn, reason = "each function only passes its caller's promise on")]

mod api_error;
mod attempt;
mod basics;
mod boundary;
mod call;
mod codes;
mod decide;
mod options;
mod policy;
mod request;
mod retrier;
mod step;
mod stop;
mod timeline;
mod usage;
/// cbindgen:ignore
#[cfg(target_family = "wasm")]
mod wasm;
