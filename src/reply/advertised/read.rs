//! Gathers the values of one response into counters, and throws out what can't be true.

use smallvec::SmallVec;

use super::limit::{Advertised, Adverts, Refill, Unit};
use crate::base::time::{Nanos, SECOND, scale};
use crate::reply::hint::{Format, Hints, whole_number};
use crate::reply::list::{self, members};

/// Counters past this many in one response are left out.
const MOST_COUNTERS: usize = 16;
/// A count above this stands for "no limit".
const LARGEST_COUNT: f64 = 1e15;
const LONGEST_TIME: Nanos = 366 * 86_400 * SECOND;
/// A reset this many windows away is in milliseconds. A lockout can last a few windows.
const IMPLAUSIBLE_WINDOWS: u64 = 10;

/// What a policy says of one group of headers or fields, before any response does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LimitSource {
    pub id: u32,
    /// `None` for what no call knows beforehand, such as the tokens of its answer.
    pub unit: Option<Unit>,
    pub refill: Refill,
    pub window: Option<Nanos>,
}

/// What a header or a body's field says of a limit. `docs/policies.md` has their forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Limit,
    Remaining,
    Used,
    Reset(Format),
    WindowSeconds,
    Name,
    IetfStatus,
    IetfPolicy,
}

pub(super) struct Reader<'a> {
    times: Hints<'a>,
    counters: SmallVec<[Gathered; 6]>,
    /// A cache repeats the figures of some earlier request, perhaps someone else's.
    pub is_cached: bool,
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
struct Gathered {
    source: LimitSource,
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
struct Parts<'a> {
    /// The last part that is no parameter: a name or a number.
    item: Option<&'a [u8]>,
    limit: Option<&'a [u8]>,
    remaining: Option<&'a [u8]>,
    /// The newer drafts' name for `remaining`. Beside it, `window` is the time until the reset.
    available: Option<&'a [u8]>,
    reset: Option<&'a [u8]>,
    window: Option<&'a [u8]>,
    unit: Option<&'a [u8]>,
    partition: Option<&'a [u8]>,
}

impl<'a> Parts<'a> {
    fn of(member: &'a [u8]) -> Self {
        let mut parts = Self::default();
        for (key, value) in list::parts(member) {
            let part = match key {
                b"" => &mut parts.item,
                b"q" | b"limit" => &mut parts.limit,
                b"r" | b"remaining" => &mut parts.remaining,
                b"a" => &mut parts.available,
                b"t" | b"reset" => &mut parts.reset,
                b"w" | b"window" => &mut parts.window,
                b"qu" => &mut parts.unit,
                b"pk" => &mut parts.partition,
                _ => continue,
            };
            *part = Some(value);
        }
        if parts.available.is_some() {
            (parts.remaining, parts.reset) = (parts.available, parts.window.take());
        }
        parts
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(times: Hints<'a>) -> Self {
        Self { times, counters: SmallVec::new(), is_cached: false }
    }

    /// Takes in one line of a header, or one field. `None` if there is no room for its counter.
    #[inline(always)]
    pub(super) fn take(&mut self, source: &LimitSource, role: Role, value: &[u8]) -> Option<()> {
        let value = value.trim_ascii();
        // Most counts are bare numbers, which need no splitting.
        let is_count = matches!(role, Role::Limit | Role::Remaining);
        match (role, is_count.then(|| whole_number(value)).flatten().map(|number| number as f64)) {
            (Role::Remaining, left) if left.is_some() || value.is_empty() => {
                self.counter(source, Which::Main)?.record_remaining(left);
            }
            (Role::Limit, limit @ Some(_)) if !self.has_limit(source) => {
                self.counter(source, Which::Main)?.limit = limit;
            }
            (Role::Limit | Role::Remaining | Role::IetfStatus | Role::IetfPolicy, _) => {
                self.take_list(source, role, value);
            }
            (Role::Reset(format), _) => {
                let reset = self.times.list(value, format);
                self.counter(source, Which::Main)?
                    .record_reset(format != Format::RetryAfter, reset);
            }
            (Role::Used, _) => {
                let counter = self.counter(source, Which::Main)?;
                let mut parts = value.splitn(2, |&byte| byte == b'/');
                counter.used = parts.next().and_then(count);
                counter.limit = parts.next().and_then(count).or(counter.limit);
            }
            (Role::WindowSeconds, _) => {
                let source = &mut self.counter(source, Which::Main)?.source;
                (source.window, source.refill) = (window(value).or(source.window), Refill::AtReset);
            }
            (Role::Name, _) => {
                let counter = self.counter(source, Which::Main)?;
                (counter.partition, counter.is_named) = (hash(value), true);
            }
        }
        Some(())
    }

    #[inline(never)]
    fn take_list(&mut self, source: &LimitSource, role: Role, list: &[u8]) {
        members(list).for_each(|member| self.take_member(source, role, &Parts::of(member)));
    }

    fn take_member(&mut self, source: &LimitSource, role: Role, parts: &Parts<'_>) {
        let number = parts.item.and_then(count);
        let which = match (role, parts.item, number) {
            (Role::IetfPolicy, _, Some(quota)) if parts.limit.is_none() => Which::Quota(quota),
            (Role::IetfPolicy | Role::IetfStatus, Some(name), _) => Which::Named(hash(name)),
            (Role::Limit, _, Some(quota)) if self.has_limit(source) => Which::Quota(quota),
            _ => Which::Main,
        };
        let Some(counter) = self.counter(source, which) else { return };
        match (role, which) {
            (_, Which::Quota(_)) | (Role::Limit, _) => counter.limit = number.or(counter.limit),
            (Role::Remaining, _) => counter.record_remaining(number),
            _ => {}
        }
        counter.limit = parts.limit.map_or(counter.limit, count);
        parts.remaining.into_iter().for_each(|text| counter.record_remaining(count(text)));
        counter.record_reset(true, parts.reset.and_then(seconds));
        counter.source.window = parts.window.map_or(counter.source.window, window);
        counter.source.unit = parts.unit.map_or(counter.source.unit, quota_unit);
        if let (Role::IetfStatus, Some(partition)) = (role, parts.partition) {
            counter.partition = hash(partition);
        }
    }

    fn has_limit(&self, source: &LimitSource) -> bool {
        self.find(source, Which::Main).is_some_and(|it| it.limit.is_some())
    }

    fn find(&self, source: &LimitSource, which: Which) -> Option<&Gathered> {
        self.counters.iter().find(|counter| counter.is(source, which))
    }

    /// Adds the counter if it is new, and there is room.
    #[inline(always)]
    fn counter(&mut self, source: &LimitSource, which: Which) -> Option<&mut Gathered> {
        match self.counters.iter().position(|counter| counter.is(source, which)) {
            Some(known) => self.counters.get_mut(known),
            None => self.add(source, which),
        }
    }

    fn add(&mut self, source: &LimitSource, which: Which) -> Option<&mut Gathered> {
        (self.counters.len() < MOST_COUNTERS)
            .then(|| self.counters.push(Gathered::new(*source, which)))?;
        self.counters.last_mut()
    }

    pub(super) fn has_any(&self) -> bool {
        !self.counters.is_empty() && !self.is_cached
    }

    pub(super) fn finish(&self, is_success: bool) -> Adverts {
        let mut adverts = Adverts::new();
        for counter in &self.counters {
            let Gathered { source, limit, .. } = counter;
            // A policy with no name describes its source's main counter if their quotas are the same.
            let policy = match counter.which {
                Which::Main => limit.and_then(|quota| self.find(source, Which::Quota(quota))),
                Which::Quota(_)
                    if self.find(source, Which::Main).is_some_and(|it| it.limit == *limit) =>
                {
                    continue;
                }
                _ => None,
            };
            let window = policy.and_then(|policy| policy.source.window).or(source.window);
            if let Some(advert) = counter.advertised(window)
                && !(is_success && self.is_stale(&advert))
            {
                adverts.push(advert);
            }
        }
        adverts
    }

    /// A cache that adds no `Age` may replay a success hours later.
    fn is_stale(&self, advert: &Advertised) -> bool {
        advert.remaining.is_some_and(|left| left < 1.0)
            && advert.reset.is_some_and(|reset| self.times.is_long_past(reset))
    }
}

impl Gathered {
    fn new(source: LimitSource, which: Which) -> Self {
        let (limit, remaining, used, reset) = (None, None, None, None);
        let is_named = matches!(which, Which::Named(_));
        Self { source, which, partition: 0, is_named, limit, remaining, used, reset, void: false }
    }

    fn is(&self, source: &LimitSource, which: Which) -> bool {
        self.source.id == source.id && self.which == which
    }

    /// Of repeated values the least counts.
    fn record_remaining(&mut self, remaining: Option<f64>) {
        self.remaining = self.remaining.into_iter().chain(remaining).reduce(f64::min);
        self.void = self.remaining.is_none();
    }

    /// One whose unit is known wins, and then the longest.
    fn record_reset(&mut self, has_unit: bool, reset: Option<Nanos>) {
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
        let (unit, refill) = (self.source.unit.unwrap_or(Unit::Cost), self.source.refill);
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
        if self.source.unit.is_none() {
            // All that can be known of what no call counts is that, once it is spent, none fits.
            remaining.filter(|&left| left < 1.0)?;
            advert.reset = advert.share(0).or(reset);
            (advert.unit, advert.refill, advert.limit) = (Unit::Requests, Refill::AtReset, None);
        }
        let is_whole_limit = limit.is_some() && (window.is_some() || unit == Unit::InFlight);
        (!self.void && (remaining.is_some() || reset.is_some() || is_whole_limit)).then_some(advert)
    }

    fn id(&self) -> u32 {
        let own = match (self.which, self.source.refill, self.source.unit) {
            (Which::Named(name), ..) => name.into(),
            // A gateway shows whichever of its windows has least left, under the same headers.
            (_, Refill::AtReset, Some(Unit::Requests)) => self.limit.map_or(0, f64::to_bits),
            _ => 0,
        };
        let mix =
            |sum: u64, part: u64| (sum ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32);
        [self.source.id.into(), self.partition.into(), own, 0].into_iter().fold(0, mix) as u32
    }
}

/// Digits, with or without a fraction. `-1` and the like stand for "unknown".
fn count(text: &[u8]) -> Option<f64> {
    let text = text.trim_ascii();
    text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')).then_some(())?;
    let whole = whole_number(text).map(|number| number as f64);
    whole
        .or_else(|| str::from_utf8(text).ok()?.parse().ok().filter(|&count| count <= LARGEST_COUNT))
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

/// FNV-1a.
fn hash(bytes: &[u8]) -> u32 {
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(0x811c_9dc5, mix)
}
