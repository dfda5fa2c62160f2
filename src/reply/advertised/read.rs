//! Gathers the values of one response into counters, and throws out what can't be true.

use smallvec::SmallVec;

use super::list::{Member, members};
use super::source::{Family, Role};
use super::{Advertised, Adverts, Refill, Unit};
use crate::base::time::{Nanos, SECOND, scale};
use crate::reply::hint::{Format, Hints};

/// Counters past this many in one response are left out.
const MOST_COUNTERS: usize = 16;
/// A count above this stands for "no limit".
const LARGEST_COUNT: f64 = 1e15;
const LONGEST_TIME: Nanos = 366 * 86_400 * SECOND;
/// A reset this many windows away is in milliseconds. A lockout can last a few windows.
const IMPLAUSIBLE_WINDOWS: u64 = 10;

pub(super) struct Reader<'r, 'a> {
    times: Hints<'r, 'a>,
    counters: SmallVec<[Counter; 6]>,
}

/// Which of a source's counters a value is about.
#[derive(Clone, Copy, PartialEq)]
enum Which {
    /// The one that the source's plain headers describe.
    Main,
    Named(u32),
    /// A policy with no name, known by its quota.
    Quota(f64),
}

/// What has been said of one counter so far.
struct Counter {
    family: Family,
    which: Which,
    /// A hash of whatever else tells it from others.
    partition: u32,
    is_named: bool,
    limit: Option<f64>,
    remaining: Option<f64>,
    used: Option<f64>,
    /// With whether its unit is known.
    reset: Option<(bool, Nanos)>,
    /// Its `remaining` is a sentinel, or nonsense, so its reset means nothing either.
    void: bool,
}

/// The parts of one member of a list.
#[derive(Default)]
struct Said<'a> {
    /// The last part that is no parameter: a name or a number.
    item: Option<&'a [u8]>,
    limit: Option<&'a [u8]>,
    remaining: Option<&'a [u8]>,
    reset: Option<&'a [u8]>,
    window: Option<&'a [u8]>,
    unit: Option<&'a [u8]>,
    partition: Option<&'a [u8]>,
}

impl<'a> From<Member<'a>> for Said<'a> {
    fn from(member: Member<'a>) -> Self {
        let mut said = Self::default();
        for (key, value) in member.parts() {
            let part = match key {
                b"" => &mut said.item,
                b"q" | b"limit" => &mut said.limit,
                b"r" | b"remaining" => &mut said.remaining,
                b"t" | b"reset" => &mut said.reset,
                b"w" | b"window" => &mut said.window,
                b"qu" => &mut said.unit,
                b"pk" => &mut said.partition,
                _ => continue,
            };
            *part = Some(value);
        }
        said
    }
}

impl<'r, 'a> Reader<'r, 'a> {
    pub(super) fn new(times: Hints<'r, 'a>) -> Self {
        Self { times, counters: SmallVec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    /// Takes in one line of a header, or one field.
    pub(super) fn take(&mut self, family: &Family, role: Role, value: &[u8]) {
        let value = value.trim_ascii();
        let format = match role {
            Role::Limit | Role::Remaining => {
                // Most are bare numbers, which need no splitting.
                return match (role, whole_number(value)) {
                    (Role::Remaining, left) if left.is_some() || value.is_empty() => {
                        self.update(family, Which::Main, |it| it.note_remaining(left));
                    }
                    (_, limit @ Some(_)) if !self.has_limit(family) => {
                        self.update(family, Which::Main, |it| it.limit = limit);
                    }
                    _ => self.take_list(family, role, value),
                };
            }
            Role::IetfStatus | Role::IetfPolicy => return self.take_list(family, role, value),
            Role::Used => {
                return self.update(family, Which::Main, |counter| {
                    let mut parts = value.splitn(2, |&byte| byte == b'/');
                    counter.used = parts.next().and_then(count);
                    counter.limit = parts.next().and_then(count).or(counter.limit);
                });
            }
            Role::WindowSeconds => {
                return self.update(family, Which::Main, |counter| {
                    counter.family.window = window(value).or(counter.family.window);
                    counter.family.refill = Refill::AtReset;
                });
            }
            Role::Name => {
                return self.update(family, Which::Main, |counter| {
                    (counter.partition, counter.is_named) = (hash(0, value), true);
                });
            }
            Role::Reset => Format::RetryAfter,
            Role::ResetSeconds => Format::Seconds,
            Role::ResetMilliseconds => Format::Milliseconds,
            Role::ResetUnixSeconds => Format::UnixSeconds,
        };
        let reset = self.times.list(value, format);
        self.update(family, Which::Main, |it| it.note_reset(role != Role::Reset, reset));
    }

    fn take_list(&mut self, family: &Family, role: Role, list: &[u8]) {
        members(list).for_each(|member| self.take_member(family, role, &member.into()));
    }

    fn take_member(&mut self, family: &Family, role: Role, said: &Said<'_>) {
        let number = said.item.and_then(count);
        let which = match (role, said.item, number) {
            (Role::IetfPolicy, _, Some(quota)) if said.limit.is_none() => Which::Quota(quota),
            (Role::IetfPolicy | Role::IetfStatus, Some(name), _) => Which::Named(hash(0, name)),
            (Role::Limit, _, Some(quota)) if self.has_limit(family) => Which::Quota(quota),
            _ => Which::Main,
        };
        self.update(family, which, |counter| {
            match (role, which) {
                (_, Which::Quota(_)) | (Role::Limit, _) => counter.limit = number.or(counter.limit),
                (Role::Remaining, _) => counter.note_remaining(number),
                _ => {}
            }
            counter.limit = said.limit.map_or(counter.limit, count);
            said.remaining.into_iter().for_each(|text| counter.note_remaining(count(text)));
            counter.note_reset(true, said.reset.and_then(seconds));
            counter.family.window = said.window.map_or(counter.family.window, window);
            counter.family.unit = said.unit.map_or(counter.family.unit, quota_unit);
            if let (Role::IetfStatus, Some(partition)) = (role, said.partition) {
                counter.partition = hash(0, partition);
            }
        });
    }

    fn has_limit(&self, family: &Family) -> bool {
        self.find(family, Which::Main).is_some_and(|it| it.limit.is_some())
    }

    fn find(&self, family: &Family, which: Which) -> Option<&Counter> {
        self.counters.iter().find(|counter| counter.is(family, which))
    }

    fn update(&mut self, family: &Family, which: Which, change: impl FnOnce(&mut Counter)) {
        let known = self.counters.iter().position(|counter| counter.is(family, which));
        let at = known.unwrap_or(self.counters.len());
        if known.is_none() && at < MOST_COUNTERS {
            self.counters.push(Counter::new(*family, which));
        }
        self.counters.get_mut(at).map(change);
    }

    /// A policy with no name describes its family's main counter if their quotas are the same.
    pub(super) fn finish(&self, is_success: bool) -> Adverts {
        let joined = |counter: &Counter| {
            let Counter { family, limit, .. } = counter;
            let policy = match counter.which {
                Which::Main => limit.and_then(|quota| self.find(family, Which::Quota(quota))),
                Which::Quota(_)
                    if self.find(family, Which::Main).is_some_and(|it| it.limit == *limit) =>
                {
                    return None;
                }
                _ => None,
            };
            counter.advertised(policy.and_then(|policy| policy.family.window).or(family.window))
        };
        let is_stale = |advert: &Advertised| {
            is_success
                && advert.remaining.is_some_and(|left| left < 1.0)
                && advert.reset.is_some_and(|reset| self.times.is_long_past(reset))
        };
        self.counters.iter().filter_map(joined).filter(|advert| !is_stale(advert)).collect()
    }
}

impl Counter {
    fn new(family: Family, which: Which) -> Self {
        let (limit, remaining, used, reset) = (None, None, None, None);
        let is_named = matches!(which, Which::Named(_));
        Self { family, which, partition: 0, is_named, limit, remaining, used, reset, void: false }
    }

    fn is(&self, family: &Family, which: Which) -> bool {
        self.family.id == family.id && self.which == which
    }

    /// Of repeated values the least counts.
    fn note_remaining(&mut self, remaining: Option<f64>) {
        self.remaining = self.remaining.into_iter().chain(remaining).reduce(f64::min);
        self.void = self.remaining.is_none();
    }

    /// One whose unit is known wins, and then the longest.
    fn note_reset(&mut self, has_unit: bool, reset: Option<Nanos>) {
        let reset = reset.filter(|&reset| reset <= LONGEST_TIME);
        self.reset = self.reset.max(reset.map(|reset| (has_unit, reset)));
    }

    fn advertised(&self, window: Option<Nanos>) -> Option<Advertised> {
        let remaining = self.remaining.or_else(|| Some((self.limit? - self.used?).max(0.0)));
        let limit = self.limit.or_else(|| Some(self.used? + remaining?));
        // GitLab scales its limit to a minute, but not what remains.
        let limit = limit.filter(|&limit| limit >= remaining.unwrap_or(0.0).max(1.0));
        let reset = self.reset.map(|(has_unit, reset)| match window {
            Some(window) if !has_unit && reset / IMPLAUSIBLE_WINDOWS > window => reset / 1000,
            _ => reset,
        });
        let (unit, refill) = (self.family.unit.unwrap_or(Unit::Cost), self.family.refill);
        let mut advert = Advertised {
            id: self.id(),
            is_named: self.is_named,
            unit,
            refill,
            limit,
            remaining,
            reset,
            window,
        };
        if self.family.unit.is_none() {
            // All that can be known of what no call counts is that, once it is spent, none fits.
            remaining.filter(|&left| left < 1.0)?;
            advert.reset = advert.share(0).or(reset);
            (advert.unit, advert.refill, advert.limit) = (Unit::Requests, Refill::AtReset, None);
        }
        let is_whole_limit = limit.is_some() && (window.is_some() || unit == Unit::InFlight);
        (!self.void && (remaining.is_some() || reset.is_some() || is_whole_limit)).then_some(advert)
    }

    fn id(&self) -> u32 {
        let own = match (self.which, self.family.refill, self.family.unit) {
            (Which::Named(name), ..) => name.into(),
            // A gateway shows whichever of its windows has least left, under the same headers.
            (_, Refill::AtReset, Some(Unit::Requests)) => self.limit.map_or(0, f64::to_bits),
            _ => 0,
        };
        hash(hash(self.partition, &own.to_le_bytes()), &self.family.id.to_le_bytes())
    }
}

/// Digits, with or without a fraction. `-1` and the like stand for "unknown".
fn count(text: &[u8]) -> Option<f64> {
    let text = text.trim_ascii();
    whole_number(text).or_else(|| {
        text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')).then_some(())?;
        str::from_utf8(text).ok()?.parse().ok().filter(|&count| count <= LARGEST_COUNT)
    })
}

/// Only one that is under [`LARGEST_COUNT`].
fn whole_number(text: &[u8]) -> Option<f64> {
    (1..=15).contains(&text.len()).then_some(())?;
    let push =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    text.iter().try_fold(0, push).map(|number| number as f64)
}

fn seconds(text: &[u8]) -> Option<Nanos> {
    count(text).map(|seconds| scale(SECOND, seconds))
}

fn window(text: &[u8]) -> Option<Nanos> {
    seconds(text).filter(|length| (1..=LONGEST_TIME).contains(length))
}

fn quota_unit(name: &[u8]) -> Option<Unit> {
    match name {
        b"requests" | b"request" => Some(Unit::Requests),
        b"concurrent-requests" => Some(Unit::InFlight),
        _ => None,
    }
}

/// FNV-1a, going on from `seed`.
fn hash(seed: u32, bytes: &[u8]) -> u32 {
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(seed ^ 0x811c_9dc5, mix)
}
