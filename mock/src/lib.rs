//! A mock of the Expand API on loopback.
