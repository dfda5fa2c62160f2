//! The Expand API: its typed errors and its capture timeline.
//!
//! [`ApiError`] reads an error response, or the [`Stop`](crate::Stop) that it led to. [`Timeline`]
//! is the server's side of a fetch's deadline. Retry decisions depend on neither: they come from
//! [`Policy::expand`](crate::Policy::expand).

mod details;
mod error;
mod kind;
pub(crate) mod object;
mod timeline;

pub use details::{AuthReason, Issue};
pub use error::ApiError;
pub use kind::ErrorKind;
pub use timeline::{CaptureEvent, CaptureState, CaptureTimeout, CaptureTimes, Timeline};
