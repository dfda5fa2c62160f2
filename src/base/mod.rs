//! What every layer uses: time, jitter, text, and the answers that a call gives.

pub(crate) mod calendar;
pub(crate) mod failure;
pub(crate) mod history;
pub(crate) mod jitter;
pub(crate) mod step;
pub(crate) mod stop;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod time;
