//! The driver for reqwest.
