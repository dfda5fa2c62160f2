//! One limit that a server advertises, as a bucket that each reply sets right.
//!
//! A window is a bucket that starts to refill at its reset. That is safe whether it then fills at
//! once or slides, and the first reply from the new window shows how much has come back.

use super::Load;
use crate::base::time::{NEVER, Nanos, SECOND, Tick, seconds};
use crate::reply::advertised::{Advertised, Refill, Unit};

/// How much the network delay of two sends may differ.
pub(super) const UNEVEN: Nanos = 3 * SECOND / 10;

/// A limit with this score holds no call. It may be one route's, or a stale copy.
const DOUBTED: u8 = 16;

/// The send that a reply answers.
#[derive(Clone, Copy)]
pub(crate) struct Answered {
    pub sent: Tick,
    /// All that the server had surely seen by then, this included.
    pub total: Load,
    pub own: Load,
    /// The sends that are still unanswered.
    pub others: u32,
    /// When the server will take it, if it refused it and said so.
    pub hint: Option<Nanos>,
}

#[derive(Clone, Debug)]
pub(super) struct Counter {
    pub id: u32,
    pub unit: Unit,
    pub capacity: f64,
    /// Whether the server gave the capacity. If not, it is the most that was ever left.
    pub is_stated: bool,
    pub left: f64,
    /// The most that a reply has shown to be left. A bucket may hold far less than its stated quota.
    most: f64,
    pub heard: Tick,
    per_second: f64,
    refills_from: Tick,
    /// A window's reset, while it is yet to come, and the last that has come.
    resets: Option<Tick>,
    last_reset: Tick,
    /// Its quota has been seen to come back little by little.
    is_rolling: bool,
    /// The latest reply showed that only its own send had been charged.
    was_full: bool,
    /// The number of the latest send whose reply has been heard. Earlier ones know less.
    latest: u64,
    /// An earlier reading, against which to measure the refill.
    baseline: Option<Reading>,
    /// Successes since it was last heard of, and a score of such signs that it doesn't cover every call.
    unspoken: u8,
    doubt: u8,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    at: Tick,
    remaining: f64,
    /// All that had been sent by then.
    charged: u64,
}

impl Counter {
    pub(super) fn new(id: u32, unit: Unit, earlier_successes: u8) -> Self {
        Self {
            id,
            unit,
            capacity: 0.0,
            is_stated: false,
            left: f64::INFINITY,
            most: 0.0,
            heard: 0,
            per_second: 0.0,
            refills_from: 0,
            resets: None,
            last_reset: 0,
            is_rolling: false,
            was_full: false,
            latest: 0,
            baseline: None,
            unspoken: 0,
            doubt: earlier_successes.saturating_mul(2).min(2 * DOUBTED),
        }
    }

    pub(super) fn is_doubted(&self, now: Tick) -> bool {
        let is_old_news = self.last_reset > self.heard || now - self.heard > 60 * SECOND;
        self.doubt >= DOUBTED || self.unspoken >= DOUBTED || self.unspoken > 0 && is_old_news
    }

    /// Takes a success of a send made at `sent`, with what it said of this limit.
    pub(super) fn note_success(&mut self, advert: Option<&Advertised>, sent: Tick) {
        let Some(advert) = advert else {
            self.unspoken = self.unspoken.saturating_add(1);
            return;
        };
        // A large window that has never had anything left, even just after a reset, is a stale copy.
        let is_stale = self.most == 0.0
            && advert.reset > Some(5 * SECOND)
            && self.capacity > 10.0
            && sent.checked_sub(self.last_reset).is_some_and(|since| since < SECOND);
        let signs = std::mem::take(&mut self.unspoken).saturating_mul(2);
        let doubt =
            self.doubt.saturating_add(signs).saturating_add(if is_stale { DOUBTED } else { 0 });
        self.doubt = doubt.min(2 * DOUBTED).saturating_sub((advert.remaining != Some(0.0)).into());
    }

    /// A limit that has only ever been seen spent says nothing once it is not.
    pub(super) fn has_known_size(&self) -> bool {
        self.is_stated || self.capacity > 1.0
    }

    /// Whether a reply says enough of a limit to go by.
    pub(super) fn can_follow(advert: &Advertised) -> bool {
        let has_refill = match advert.refill {
            Refill::AtReset => advert.reset.or(advert.window).is_some(),
            Refill::UntilFull => advert.limit.is_some(),
        };
        has_refill && advert.remaining.is_some() && advert.unit != Unit::InFlight
    }

    /// Takes a reply, given all that has been `sent`, and when a send was last `refused`.
    pub(super) fn hear(
        &mut self,
        advert: &Advertised,
        send: Answered,
        sent: Load,
        refused: Tick,
        now: Tick,
    ) {
        let is_window = advert.refill == Refill::AtReset;
        if is_window && !self.is_rolling && send.sent < self.last_reset {
            return;
        }
        let (remaining, took) = (advert.remaining.unwrap_or(0.0), now - send.sent);
        let refilled = |counter: &Self| match !is_window || counter.is_rolling {
            true => counter.per_second * seconds(took),
            false => 0.0,
        };
        self.most = self.most.max(remaining);
        if send.total.calls < self.latest {
            // Sends overtake each other, so this one may have seen more than the latest did.
            self.left = self.left.min(remaining + refilled(self));
            return;
        }
        let own = send.own.counted_in(self.unit) as f64;
        let capacity = advert.limit.unwrap_or(self.capacity.max(remaining + own)).max(1.0);
        if advert.limit.is_some() && capacity != self.capacity {
            (self.per_second, self.baseline) = (0.0, None);
        }
        (self.capacity, self.is_stated) = (capacity, advert.limit.is_some());
        let is_held_back = self.tells_bucket_from_window(advert, send);
        let is_first = self.latest == 0;
        (self.latest, self.heard) = (send.total.calls, now);

        // A refused send may or may not have been charged.
        self.baseline.take_if(|baseline| baseline.at <= refused);
        let reading =
            Reading { at: send.sent, remaining, charged: send.total.counted_in(self.unit) };
        let observed = self.observe(reading, is_window);
        self.per_second = self.rate(advert, observed, took);
        if is_held_back {
            self.left = 0.0;
            return;
        }
        let since = (sent - send.total).counted_in(self.unit) as f64;
        // The figure may date from the request's arrival, or from its answer.
        let mut left = remaining.min(remaining - since + refilled(self));
        let unanswered = own * f64::from(send.others);
        if is_first && is_window && self.is_stated {
            // It may have overtaken the whole of an opening wave.
            left = left.min(capacity - own - unanswered);
        } else if !self.is_rolling && self.same_reset(advert, took, now).is_some() {
            // Within one window, more is left than was thought only if this send overtook others.
            left = left.min(self.left.max(remaining - unanswered));
        }
        if left > self.left + self.noise() {
            // A new window has begun sooner than was thought.
            self.resets = None;
        }
        self.left = left;
        self.refills_from = now;
        if is_window {
            self.await_reset(advert, remaining, took, now);
        } else if let Some(hint) = send.hint.filter(|_| since == 0.0) {
            self.left = self.left.max(own - self.per_second * seconds(hint));
        }
    }

    /// A small bucket that fills within a rounded second reads as a window does, until two sends in
    /// a row find it full. True if this is the first after a reset, so the second must leave a gap.
    fn tells_bucket_from_window(&mut self, advert: &Advertised, send: Answered) -> bool {
        let (own, left) = (send.own.counted_in(self.unit) as f64, advert.remaining.unwrap_or(0.0));
        let is_full = left > 0.0 && left + own >= self.capacity;
        let was_full = std::mem::replace(&mut self.was_full, is_full);
        let is_brief = advert.window.is_none() && advert.reset <= Some(2 * SECOND);
        if !is_full || !is_brief || advert.refill != Refill::AtReset || self.is_rolling {
            return false;
        }
        let follows_reset = self.heard < self.last_reset;
        self.is_rolling = !follows_reset && was_full && send.total.calls == self.latest + 1;
        follows_reset
    }

    /// The rate at which quota has come back since the baseline, if enough has to tell.
    fn observe(&mut self, reading: Reading, is_window: bool) -> Option<f64> {
        let baseline = *self.baseline.get_or_insert(reading);
        let elapsed = reading.at.checked_sub(baseline.at).filter(|&elapsed| elapsed >= SECOND)?;
        let spent = reading.charged.wrapping_sub(baseline.charged) as i64 as f64;
        let returned = reading.remaining - baseline.remaining + spent;
        let noise = self.noise();
        if returned <= noise {
            return None;
        }
        self.baseline = Some(reading);
        // A new window would hold nothing but what has been sent since.
        self.is_rolling |= is_window && self.capacity - reading.remaining > spent + noise;
        Some(returned / seconds(elapsed))
    }

    fn rate(&self, advert: &Advertised, observed: Option<f64>, took: Nanos) -> f64 {
        let (reset, used) =
            (advert.reset.unwrap_or(0), self.capacity - advert.remaining.unwrap_or(0.0));
        let rate = match (advert.window, advert.refill) {
            (Some(window), _) => self.capacity / seconds(window),
            // Each of these can only be too low, since a reset is late and a full bucket takes no more.
            (None, Refill::UntilFull) => {
                let time = if reset > 0 { reset + took } else { took.max(SECOND) };
                let until_full = advert.reset.map_or(0.0, |_| used / seconds(time));
                // A short reset is mostly rounding.
                let observed = observed.filter(|_| reset <= 3 * SECOND).unwrap_or(0.0);
                until_full.max(0.85 * observed).max(0.99 * self.per_second)
            }
            (None, Refill::AtReset) if self.is_rolling => observed.unwrap_or(self.per_second),
            // The window is at least as long as any reset.
            (None, Refill::AtReset) => {
                let most = self.capacity / seconds(reset.max(SECOND));
                if self.per_second > 0.0 { most.min(self.per_second) } else { most }
            }
        };
        if rate.is_normal() { rate } else { self.capacity / 60.0 }
    }

    /// The reset that is awaited, if a reply speaks of the same.
    fn same_reset(&self, advert: &Advertised, took: Nanos, now: Tick) -> Option<Tick> {
        let at = now.saturating_add(advert.reset.or(advert.window).unwrap_or(0));
        self.resets.filter(|earlier| earlier.abs_diff(at) <= SECOND + took)
    }

    fn await_reset(&mut self, advert: &Advertised, remaining: f64, took: Nanos, now: Tick) {
        let reset = advert.reset.or(advert.window).unwrap_or(0);
        // Resets are rounded up and take time to come, so of one window's the earliest is the truest.
        let at = now.saturating_add(reset).min(self.same_reset(advert, took, now).unwrap_or(NEVER));
        // Where quota comes back all the time, a reset of a second or two is only rounding.
        let is_flowing =
            self.is_rolling && (remaining >= 1.0 || reset <= 2 * SECOND && self.per_second > 1.0);
        self.resets = (!is_flowing).then_some(at);
        self.refills_from = self.resets.unwrap_or(now);
        self.left = self.left.max(if is_flowing { f64::MIN } else { 0.0 });
    }

    pub(super) fn refill(&mut self, now: Tick) {
        if let Some(at) = self.resets.take_if(|at| *at <= now) {
            (self.left, self.last_reset) = (self.left.max(0.0) + 1.0, at);
        }
        let elapsed = seconds(now.saturating_sub(self.refills_from));
        self.left = (self.left + self.per_second * elapsed).min(self.capacity);
        self.refills_from = self.refills_from.max(now);
    }

    /// The wait for `own`, as the last of `load`. Where `is_busy`, other sends may overtake it.
    pub(super) fn wait(&self, own: Load, load: Load, is_busy: bool, now: Tick) -> Nanos {
        let (own, load) = (own.counted_in(self.unit) as f64, load.counted_in(self.unit) as f64);
        let is_flowing = self.resets.is_none() && (self.last_reset == 0 || self.is_rolling);
        let margin = if is_flowing { self.margin(is_busy) } else { 0.0 };
        let short = load - own + (own + margin).min(self.capacity) - self.left;
        // Less a little, so that rounding can't leave a wait that never ends.
        if own == 0.0 || short <= self.per_second * 1e-6 {
            return 0;
        }
        let short = short - if self.resets.is_some() { 1.0 } else { 0.0 };
        let refill = (short / self.per_second * SECOND as f64).ceil() as Nanos;
        self.refills_from.saturating_sub(now).saturating_add(refill)
    }

    /// How far two readings may differ only because sends overtook each other.
    fn noise(&self) -> f64 {
        1.0 + self.capacity / 10.0
    }

    /// Allows for costs that are guessed or rounded and, where `is_busy`, for uneven network delay.
    fn margin(&self, is_busy: bool) -> f64 {
        let overtaken = if is_busy { seconds(UNEVEN) * self.per_second } else { 0.0 };
        let guessed = if self.unit == Unit::Cost { self.capacity / 50.0 } else { 0.0 };
        (overtaken.min(self.most / 10.0) + guessed).min(self.capacity / 10.0)
    }
}
