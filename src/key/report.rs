//! What a key tells its fleet. These types are the store's format, which `docs/fleet.md` describes.

use serde::{Deserialize, Serialize};

use crate::base::time::{Nanos, Tick};
use crate::limits::{Load, Probe};

/// Each key is left out where it says nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    pub limits: Vec<Limit>,
    /// Granted, and still good. The rest of its grants that are not in `news.sent` are given back.
    #[serde(skip_serializing_if = "is_default")]
    pub holding: Load,
    #[serde(skip_serializing_if = "is_default")]
    pub want: Option<Want>,
    #[serde(skip_serializing_if = "is_default")]
    pub news: News,
    #[serde(skip_serializing_if = "is_default")]
    pub pauses: Vec<PauseLeft>,
    #[serde(skip_serializing_if = "is_default")]
    pub lessons: Vec<SharedLesson>,
}

/// A limit of a process's policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Limit {
    Rate { amount: u64, span_ns: Nanos, burst: Option<u64>, counts_cost: bool },
    Month(u64),
}

/// What the next send lacks, and the sends that could follow it at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Want {
    pub first: Load,
    pub more: u32,
    pub cost_each: u64,
}

/// What has happened since the store last heard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct News {
    /// Under grants.
    #[serde(skip_serializing_if = "is_default")]
    pub sent: Load,
    /// Cost that was not used, by when it was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub refunds: Vec<(Tick, u64)>,
    /// The month's count is set, then raised to a floor, and then added to.
    #[serde(skip_serializing_if = "is_default")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub count_floor: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub counted: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub lifts_pauses: bool,
    /// By scope: a probe of its pause was sent, or this one was done.
    #[serde(skip_serializing_if = "is_default")]
    pub probes: Vec<(u64, Option<Probe>)>,
}

/// What is left of a scope's pause. Scope 0 is the whole key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PauseLeft {
    pub scope: u64,
    pub throttle_ns: Nanos,
    pub quota_ns: Nanos,
}

/// What one process has learned of a scope, and how long until it would forget that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SharedLesson {
    pub scope: u64,
    pub rate: Option<f64>,
    pub in_flight: Option<u32>,
    pub left_ns: Nanos,
}

impl Want {
    pub(crate) fn sends(&self) -> u64 {
        u64::from(self.more) + 1
    }

    /// Of its first so many sends.
    pub(crate) fn load(&self, sends: u64) -> Load {
        let Some(more) = sends.min(self.sends()).checked_sub(1) else { return Load::default() };
        self.first + Load { calls: more, cost: more.saturating_mul(self.cost_each) }
    }
}

impl News {
    /// Takes back what the store did not hear. Sends are left out, since it is too late to time them.
    pub(crate) fn put_back(&mut self, earlier: Self) {
        if self.count.is_none() {
            self.count = earlier.count;
            self.count_floor = self.count_floor.max(earlier.count_floor);
            self.counted = self.counted.saturating_add(earlier.counted);
        }
        self.lifts_pauses |= earlier.lifts_pauses;
    }

    /// The month's count after this news.
    pub(crate) fn count_after(&self, before: u64) -> u64 {
        self.count.unwrap_or(before).max(self.count_floor).saturating_add_signed(self.counted)
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
