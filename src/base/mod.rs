//! What every layer uses: time, jitter, text, JSON, and the answers that a call gives.

pub(crate) mod calendar;
pub(crate) mod failure;
pub(crate) mod history;
pub(crate) mod jitter;
pub(crate) mod node;
pub(crate) mod step;
pub(crate) mod stop;
pub(crate) mod strings;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod wait;
#[cfg(any(feature = "capi", feature = "sim"))]
pub(crate) mod woken;
