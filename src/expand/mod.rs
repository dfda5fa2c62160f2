//! The Expand API: its typed errors and its capture timeline.
