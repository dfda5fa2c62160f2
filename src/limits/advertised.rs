//! The limits that a server advertises, kept up to date between its replies.

use super::{Load, Wait, never_fits};
use crate::base::step::WaitReason;
use crate::base::stop::Cause;
use crate::base::time::{Nanos, SECOND, Tick, seconds};
use crate::reply::advertised::{Advertised, Refill, Unit};

const MAX_COUNTERS: usize = 8;
/// A limit that no reply has repeated for this long, and that is not spent, is forgotten.
const MEMORY: Nanos = 600 * SECOND;
/// A call is refused as too large only on news this fresh, so no header can shut a key for good.
const FRESH: Nanos = 60 * SECOND;

#[derive(Clone, Debug, Default)]
pub(crate) struct Counters {
    counters: Vec<Counter>,
    /// All that has been sent.
    pub sent: Load,
}

#[derive(Clone, Debug)]
struct Counter {
    id: u32,
    unit: Unit,
    capacity: f64,
    /// Whether the server gave the capacity. If not, it is the most that was ever left.
    is_stated: bool,
    /// What was left when last updated, less what has been sent since.
    left: f64,
    refill: Refilling,
    /// The number of the latest send whose reply has been heard. Earlier ones know less.
    latest: u64,
    heard: Tick,
}

#[derive(Clone, Copy, Debug)]
enum Refilling {
    /// All at once, at `at`. Replies to sends before number `first` speak of an earlier window.
    Window { at: Tick, length: Nanos, first: u64 },
    /// Steadily, since `since`.
    Bucket { per_second: f64, since: Tick },
}

/// The send that a reply answers.
#[derive(Clone, Copy)]
pub(crate) struct Answered {
    pub sent: Tick,
    /// [`Counters::sent`], just after it.
    pub total: Load,
    pub own: Load,
    /// When the server will take it, if it refused it and said so.
    pub hint: Option<Nanos>,
}

impl Counters {
    pub(crate) fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.counters.iter().any(|counter| counter.left < 1.0)
    }

    /// Brings every counter up to the present.
    pub(crate) fn refill(&mut self, now: Tick) {
        let next_send = self.sent.calls + 1;
        self.counters.retain_mut(|counter| {
            counter.refill(next_send, now);
            now - counter.heard < MEMORY || counter.left < 1.0
        });
    }

    pub(crate) fn stop(&self, own: Load, now: Tick) -> Option<Cause> {
        let is_too_small = |counter: &Counter| {
            counter.is_stated
                && counter.unit == Unit::Cost
                && own.cost as f64 > counter.capacity
                && now - counter.heard < FRESH
        };
        self.counters.iter().any(is_too_small).then(|| never_fits(WaitReason::Advertised))
    }

    /// The wait for the call `own`, as the last of `load`. Where `is_busy`, other sends may overtake
    /// it, and a margin is kept for them.
    pub(crate) fn wait(&self, own: Load, load: Load, is_busy: bool, now: Tick) -> Option<Wait> {
        let longest = |load| {
            self.counters
                .iter()
                .map(|counter| counter.wait(own, load, is_busy, now))
                .max()
                .unwrap_or(0)
        };
        let wait = Wait::about(longest(load), WaitReason::Advertised)?;
        Some(Wait { least: longest(own), ..wait })
    }

    pub(crate) fn take(&mut self, load: Load) {
        self.sent = self.sent + load;
        self.counters.iter_mut().for_each(|it| it.left -= load.counted_in(it.unit) as f64);
    }

    /// Puts right a charge that no reply has yet spoken of.
    pub(crate) fn correct(&mut self, extra: f64, sent: Tick) {
        for counter in
            self.counters.iter_mut().filter(|it| it.unit == Unit::Cost && it.heard < sent)
        {
            counter.left = (counter.left - extra).min(counter.capacity);
        }
    }

    /// What is left of the tightest limit.
    pub(crate) fn least_left(&self) -> Option<u64> {
        let share = |counter: &&Counter| counter.left / counter.capacity;
        let tightest = self.counters.iter().min_by(|a, b| share(a).total_cmp(&share(b)))?;
        Some(tightest.left as u64)
    }

    pub(crate) fn hear(&mut self, advert: &Advertised, send: Answered, now: Tick) {
        let Some(news) = Counter::read(advert, send, self.sent - send.total, now) else { return };
        let is_full = self.counters.len() == MAX_COUNTERS;
        match self.counters.iter_mut().find(|counter| counter.id == advert.id) {
            Some(counter) => counter.merge(news, advert, send, now),
            None if is_full => {}
            None => self.counters.push(news),
        }
    }
}

impl Counter {
    /// What one reply shows, allowing for what has been sent `since` its request.
    fn read(advert: &Advertised, send: Answered, since: Load, now: Tick) -> Option<Self> {
        let Advertised { id, unit, limit, reset, window, .. } = *advert;
        let remaining = advert.remaining.filter(|_| unit != Unit::InFlight)?;
        let own = send.own.counted_in(unit) as f64;
        let mut left = remaining - since.counted_in(unit) as f64;
        let refill = match advert.refill {
            Refill::AtReset => {
                let reset = reset.or(window)?;
                // The server's own hint wins over a reset.
                let due =
                    send.hint.filter(|_| remaining < own).map_or(reset, |hint| hint.min(reset));
                let length = window.unwrap_or(reset).max(SECOND);
                Refilling::Window { at: now.saturating_add(due), length, first: 0 }
            }
            Refill::UntilFull => {
                let (limit, reset) = (limit?, reset.filter(|&reset| reset > 0));
                let per_second = match (window, reset) {
                    (Some(window), _) => limit / seconds(window),
                    (None, Some(reset)) if remaining < limit => {
                        (limit - remaining) / seconds(reset)
                    }
                    _ => limit / 60.0,
                };
                // The figure may date from the request's arrival, or from its answer.
                left = remaining.min(left + per_second * seconds(now - send.sent));
                if let Some(hint) = send.hint.filter(|_| since.calls == 0) {
                    left = left.max(own - per_second * seconds(hint));
                }
                per_second.is_normal().then_some(Refilling::Bucket { per_second, since: now })?
            }
        };
        let is_stated = limit.is_some_and(|limit| limit >= remaining.max(1.0));
        let capacity = limit.filter(|_| is_stated).unwrap_or(remaining + own).max(1.0);
        Some(Self {
            id,
            unit,
            capacity,
            is_stated,
            left,
            refill,
            latest: send.total.calls,
            heard: now,
        })
    }

    fn merge(&mut self, mut news: Self, advert: &Advertised, send: Answered, now: Tick) {
        let (took, remaining) = (now - send.sent, advert.remaining.unwrap_or(0.0));
        let mut ceiling = remaining;
        match (&mut self.refill, &mut news.refill) {
            (Refilling::Window { first, .. }, _) if news.latest < *first => return,
            (
                Refilling::Window { at, length, first },
                Refilling::Window { at: new_at, length: new_length, first: new_first },
            ) => {
                (*new_first, *new_length) =
                    (*first, advert.window.map_or((*length).max(*new_length), |_| *new_length));
                // Resets are rounded up and take time to come, so the earliest is the truest.
                if new_at.abs_diff(*at) <= SECOND + took {
                    *at = (*at).min(*new_at);
                    *new_at = *at;
                    // Sends overtake each other, so the latest may not have seen all before it.
                    news.left = news.left.min(self.left.max(0.0));
                }
            }
            (
                &mut Refilling::Bucket { per_second, .. },
                Refilling::Bucket { per_second: new_rate, .. },
            ) => {
                ceiling += per_second * seconds(took);
                // A bucket that is nearly full says little about its rate.
                if advert.window.is_none()
                    && advert.reset.is_none_or(|reset| reset == 0)
                    && news.capacity == self.capacity
                {
                    *new_rate = per_second;
                }
            }
            _ => {}
        }
        if !news.is_stated {
            news.capacity = news.capacity.max(self.capacity);
        }
        if news.latest > self.latest {
            *self = news;
        } else {
            self.left = self.left.min(ceiling);
        }
    }

    fn refill(&mut self, next_send: u64, now: Tick) {
        match &mut self.refill {
            Refilling::Window { at, length, first } if now >= *at => {
                (self.left, *at, *first) = (self.capacity, now.saturating_add(*length), next_send);
            }
            Refilling::Window { .. } => {}
            Refilling::Bucket { per_second, since } => {
                self.left = (self.left + *per_second * seconds(now - *since)).min(self.capacity);
                *since = now;
            }
        }
    }

    fn wait(&self, own: Load, load: Load, is_busy: bool, now: Tick) -> Nanos {
        let (own, load) = (own.counted_in(self.unit) as f64, load.counted_in(self.unit) as f64);
        let ahead = load - own;
        match self.refill {
            _ if own == 0.0 => 0,
            Refilling::Window { at, length, .. } => {
                let short = ahead + own.min(self.capacity) - self.left.max(0.0);
                let later_windows = (short / self.capacity).ceil() as u64;
                let Some(whole) = later_windows.checked_sub(1) else { return 0 };
                at.saturating_sub(now).saturating_add(length.saturating_mul(whole))
            }
            Refilling::Bucket { per_second, .. } => {
                let margin = if is_busy { self.margin(per_second) } else { 0.0 };
                let short = ahead + (own + margin).min(self.capacity) - self.left;
                // A nanosecond's refill, so that rounding can't leave a wait that never ends.
                (short / per_second * SECOND as f64 - 1.0).ceil() as Nanos
            }
        }
    }

    /// Allows for uneven network delay, and for costs that are guessed or rounded.
    fn margin(&self, per_second: f64) -> f64 {
        let guessed = if self.unit == Unit::Cost { self.capacity / 50.0 } else { 0.0 };
        (0.3 * per_second + guessed).min(self.capacity / 10.0)
    }
}
