//! The kinds of value that scenario and workload files have in common.

use std::time::Duration;

use crate::base::node::{Node, Result};

impl Node<'_> {
    pub(super) fn duration(&self) -> Result<Duration> {
        self.millis(0).map(Duration::from_nanos)
    }

    pub(super) fn duration_or_zero(&self) -> Result<Duration> {
        Ok(self.optional(Node::duration)?.unwrap_or_default())
    }

    pub(super) fn count_or_one(&self, max: u32) -> Result<u32> {
        Ok(self.optional(|it| it.count(1, max))?.unwrap_or(1))
    }

    pub(super) fn priority(&self) -> Result<i32> {
        Ok(self.optional(|it| it.whole(i32::MIN.into(), i32::MAX.into()))?.unwrap_or(0.0) as i32)
    }
}
