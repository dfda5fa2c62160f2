//! The Expand API's typed errors and capture timeline.

mod errors;
mod timeline;
