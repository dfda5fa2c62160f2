//! The driver for tower.
