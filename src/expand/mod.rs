//! The Expand API: its typed errors and its capture timeline.

mod timeline;

use std::sync::LazyLock;

pub use timeline::{CaptureEvent, CaptureState, CaptureTimeout, CaptureTimes, Timeline};

use crate::Policy;

/// The API's times and the place of its tag are written once, in the built-in policy.
static POLICY: LazyLock<Policy> = LazyLock::new(Policy::expand);
