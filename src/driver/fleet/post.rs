//! What a member appends to the log. These types are the store's format, which `docs/fleet.md` describes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick};
use crate::learn::Coverage;
use crate::limits::Load;

/// The year 2200: no sound entry has a later time.
pub(super) const LAST_TIME: Tick = 7_258_118_400_000 * MILLISECOND;

/// What the store calls an entry: its clock in Unix milliseconds, and a number within those.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Id(pub u64, pub u64);

impl Id {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (ms, number) = text.split_once('-')?;
        Some(Self(ms.parse().ok()?, number.parse().ok()?))
            .filter(|id| id.0 < LAST_TIME / MILLISECOND)
    }

    pub(super) fn time(self) -> Tick {
        self.0 * MILLISECOND
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Post {
    pub member: u64,
    /// Counts from 1. A post that is repeated keeps its number, so that its news counts once.
    #[serde(default)]
    pub number: u64,
    /// If the member is silent this long, it loses its turn and is taken to have sent what it held.
    #[serde(default = "default_lapse")]
    pub lapse_ns: Nanos,
    pub report: Report,
    /// Only version 2 wrote this.
    #[serde(default, rename = "earlier", skip_serializing)]
    pub version1: Option<Version1>,
}

pub(super) fn default_lapse() -> Nanos {
    2 * SECOND
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    pub limits: Vec<Limit>,
    /// Granted, and still needed. The rest of its grants that are not in `news.sent` are given back.
    #[serde(skip_serializing_if = "is_default")]
    pub holding: Load,
    #[serde(skip_serializing_if = "is_default")]
    pub want: Option<Want>,
    #[serde(skip_serializing_if = "is_default")]
    pub news: News,
    #[serde(skip_serializing_if = "is_default")]
    pub pauses: Vec<PauseLeft>,
    #[serde(skip_serializing_if = "is_default")]
    pub lessons: Vec<Lesson>,
}

/// A limit of a member's policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Limit {
    Rate { amount: u64, span_ns: Nanos, burst: Option<u64>, counts_cost: bool },
    Month(u64),
}

/// What the next send lacks, and the sends that could follow it at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Want {
    pub first: Load,
    pub more: u32,
    pub cost_each: u64,
}

/// What has happened since the member's last post.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct News {
    /// Under grants.
    #[serde(skip_serializing_if = "is_default")]
    pub sent: Load,
    /// Cost that was not used, by when it was charged.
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
    /// The id of a pause, with nothing if its probe was sent, and with any number if that succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub probes: Vec<(u64, Option<u32>)>,
}

/// What is left of a pause.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PauseLeft {
    /// One of a call's `pause_ids`.
    pub scope: u64,
    pub throttle_ns: Nanos,
    pub quota_ns: Nanos,
}

/// The limits that a member has learned in a scope, and how long until it would forget them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Lesson {
    pub scope: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub covers: Coverage,
    pub rate: Option<f64>,
    pub in_flight: Option<u32>,
    pub left_ns: Nanos,
}

/// What version 1 of the store held when it was read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Version1 {
    pub month_count: u64,
    pub pausing_replies: u64,
    pub pause: PauseLeft,
}

impl Want {
    pub(super) fn sends(&self) -> u64 {
        u64::from(self.more) + 1
    }

    /// Of its first so many sends.
    pub(super) fn load(&self, sends: u64) -> Load {
        let Some(more) = sends.min(self.sends()).checked_sub(1) else { return Load::default() };
        self.first + Load { calls: more, cost: more.saturating_mul(self.cost_each) }
    }
}

impl News {
    /// The month's count after this news.
    pub(super) fn count_after(&self, before: u64) -> u64 {
        self.count.unwrap_or(before).max(self.count_floor).saturating_add_signed(self.counted)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
