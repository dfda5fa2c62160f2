//! One limit that a server advertises, as a bucket that each reply sets right.
//!
//! A window is a bucket that starts to refill at its reset. That is safe whether it then fills at
//! once or slides, and the first reply from the new window shows how much has come back.

use super::Load;
use crate::base::time::{NEVER, Nanos, SECOND, Tick, seconds};
use crate::reply::advertised::{Advertised, Refill, Unit};

/// How much the network delay of two sends may differ.
pub(super) const UNEVEN: Nanos = 3 * SECOND / 10;
/// Only a reading this fresh rejects a call, or outlives a success that doesn't repeat it.
const FRESH: Nanos = 60 * SECOND;
/// A limit that is not spent is forgotten after this long without word of it.
const MEMORY: Nanos = 600 * SECOND;

/// The send that a reply answers.
#[derive(Clone, Copy)]
pub(crate) struct Answered {
    /// Its place among the sends of its scope.
    pub number: u64,
    pub sent: Tick,
    pub own: Load,
    /// What has been sent after it, and how many sends are still unanswered.
    pub since: Load,
    pub others: u32,
    pub is_refused: bool,
    /// When the server will take it, if it refused it and said so.
    pub hint: Option<Nanos>,
}

#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub id: u32,
    unit: Unit,
    /// If the server doesn't state it, the most that was ever left.
    pub capacity: f64,
    is_stated: bool,
    /// What is thought to be left now.
    pub left: f64,
    /// The most that a reply has shown to be left. A bucket may hold far less than its stated quota.
    most: f64,
    per_second: f64,
    refills_from: Tick,
    /// A window's reset, while it is yet to come, and the last that has come.
    resets: Option<Tick>,
    last_reset: Tick,
    /// Its quota has been seen to come back little by little.
    is_rolling: bool,
    /// The reading of the latest send that has been answered, that send's number, and when it came.
    latest: Reading,
    latest_number: u64,
    heard: Tick,
    /// An earlier reading, against which to measure the refill.
    baseline: Option<Reading>,
    /// When a send was last refused.
    refused: Tick,
    /// How many successes in a row have said that nothing is left, each sent after the last said so.
    empty_successes: u32,
    /// How many windows in a row were thought to be spent, though no reply came near to saying so.
    false_alarms: u32,
    /// The share of a send that seems to be charged to it: less than all where replicas each keep count.
    share: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    sent: Tick,
    remaining: f64,
    /// All that had been sent by then.
    charged: u64,
    /// Nothing but its own send had been charged.
    is_full: bool,
}

impl Counter {
    pub(super) fn new(advert: &Advertised) -> Self {
        Self {
            id: advert.id,
            unit: advert.unit,
            capacity: 0.0,
            is_stated: false,
            left: 0.0,
            most: 0.0,
            per_second: 0.0,
            refills_from: 0,
            resets: None,
            last_reset: 0,
            is_rolling: false,
            latest: Reading::default(),
            latest_number: 0,
            heard: 0,
            baseline: None,
            refused: 0,
            empty_successes: 0,
            false_alarms: 0,
            share: 1.0,
        }
    }

    /// Whether a reply says enough of a limit to go by.
    pub(crate) fn can_follow(advert: &Advertised) -> bool {
        let has_refill = match advert.refill {
            Refill::AtReset => advert.reset.or(advert.window).is_some(),
            Refill::UntilFull => advert.limit.is_some(),
        };
        has_refill && advert.remaining.is_some() && advert.unit != Unit::InFlight
    }

    /// A limit that has only ever been seen spent says nothing once it is not.
    pub(super) fn is_current(&self, now: Tick) -> bool {
        self.left < 1.0 || now - self.heard < MEMORY && (self.is_stated || self.capacity > 1.0)
    }

    pub(super) fn is_old_news(&self, now: Tick) -> bool {
        self.last_reset > self.heard || now - self.heard > FRESH || self.is_contradicted()
    }

    /// It was spent before a reset and after it, as a cached reply would say.
    pub(crate) fn is_doubted(&self) -> bool {
        self.empty_successes >= 2
    }

    /// And then the server took another send all the same.
    fn is_contradicted(&self) -> bool {
        self.empty_successes >= 3
    }

    pub(super) fn never_fits(&self, cost: u64, now: Tick) -> bool {
        self.is_stated
            && self.unit == Unit::Cost
            && cost as f64 > self.capacity
            && now - self.heard < FRESH
    }

    /// Whether a reading can follow the latest. The first of a route gets no benefit of the doubt.
    pub(super) fn agrees(&self, advert: &Advertised, send: &Answered, is_member: bool) -> bool {
        let is_flowing = self.is_rolling || advert.refill == Refill::UntilFull;
        let elapsed = seconds(send.sent.saturating_sub(self.latest.sent));
        let refill = if is_flowing || is_member { self.per_second * elapsed } else { 0.0 };
        let slack = if is_member { self.noise() } else { -1.0 };
        let is_comparable = send.sent >= self.heard && self.last_reset <= self.heard;
        advert.limit == self.is_stated.then_some(self.capacity)
            && (!is_comparable || advert.remaining <= Some(self.latest.remaining + refill + slack))
    }

    pub(super) fn take(&mut self, load: Load) {
        self.left -= self.charge(load);
    }

    fn charge(&self, load: Load) -> f64 {
        load.counted_in(self.unit) as f64 * self.share
    }

    /// Takes the reply to a send, up to which the server had been sent `total`.
    pub(super) fn record(&mut self, advert: &Advertised, send: &Answered, total: Load, now: Tick) {
        let (remaining, took) = (advert.remaining.unwrap_or(0.0), now - send.sent);
        let is_window = advert.refill == Refill::AtReset;
        if send.is_refused {
            (self.refused, self.share) = (now, (self.share * 1.2).min(1.0));
        }
        self.false_alarms *= u32::from(remaining > self.noise());
        if is_window && !self.is_rolling && send.sent < self.last_reset {
            return;
        }
        self.most = self.most.max(remaining);
        if send.number < self.latest_number {
            // Sends overtake each other, so this one may have seen more than the latest did.
            self.left = self.left.min(remaining + self.refill_in(took, is_window));
            return;
        }
        let own = send.own.counted_in(self.unit) as f64;
        self.set_capacity(advert, remaining + own);
        self.count_empty_successes(advert, send);
        let (charged, is_first) = (total.counted_in(self.unit), self.latest_number == 0);
        let is_full = remaining > 0.0 && remaining + own >= self.capacity;
        let reading = Reading { sent: send.sent, remaining, charged, is_full };
        let is_held_back = is_window && self.tell_bucket_from_window(advert, reading);
        (self.latest, self.latest_number, self.heard) = (reading, send.number, now);
        let observed = self.observe_refill(reading, is_window);
        self.per_second = self.rate(advert, observed, took);
        if is_held_back {
            self.left = 0.0;
            return;
        }

        // The figure may date from the request's arrival, or from its answer.
        let since = self.charge(send.since);
        let mut left = remaining.min(remaining - since + self.refill_in(took, is_window));
        let unanswered = self.charge(send.own) * f64::from(send.others);
        if is_first && is_window && self.is_stated {
            // It may have overtaken the whole of an opening wave.
            left = left.min(self.capacity - own - unanswered);
        } else if !self.is_rolling && self.same_reset(advert, took, now).is_some() {
            // Within one window, more is left than was thought only if this send overtook others.
            left = left.min(self.left.max(remaining - unanswered));
        }
        if left > self.left + self.noise() && self.resets.take().is_some() {
            // A new window has begun sooner than was thought.
            self.end_window();
        }
        (self.left, self.refills_from) = (left, now);
        if is_window {
            self.await_reset(advert, remaining, took, now);
        } else if let Some(hint) = send.hint.filter(|_| since == 0.0) {
            self.left = self.left.max(own - self.per_second * seconds(hint));
        }
    }

    fn refill_in(&self, time: Nanos, is_window: bool) -> f64 {
        if !is_window || self.is_rolling { self.per_second * seconds(time) } else { 0.0 }
    }

    fn set_capacity(&mut self, advert: &Advertised, at_least: f64) {
        let capacity = advert.limit.unwrap_or(self.capacity.max(at_least)).max(1.0);
        if advert.limit.is_some() && capacity != self.capacity {
            (self.per_second, self.baseline) = (0.0, None);
        }
        (self.capacity, self.is_stated) = (capacity, advert.limit.is_some());
    }

    /// A limit that has refused a send is real. So may one be that is small, or soon reset.
    fn count_empty_successes(&mut self, advert: &Advertised, send: &Answered) {
        let is_suspect = self.refused == 0
            && advert.remaining == Some(0.0)
            && advert.reset > Some(5 * SECOND)
            && advert.limit.is_none_or(|limit| limit > 10.0);
        let is_news = u32::from(send.sent >= self.heard);
        self.empty_successes =
            if is_suspect { self.empty_successes.saturating_add(is_news).max(1) } else { 0 };
    }

    /// A small bucket that fills within a rounded second reads as a window does, until two sends in
    /// a row find it full. True if this is the first after a reset, so the second must leave a gap.
    fn tell_bucket_from_window(&mut self, advert: &Advertised, reading: Reading) -> bool {
        let is_brief = advert.window.is_none() && advert.reset <= Some(2 * SECOND);
        if !reading.is_full || !is_brief || self.is_rolling {
            return false;
        }
        let follows_reset = self.heard < self.last_reset;
        let is_next = reading.charged == self.latest.charged.wrapping_add(1);
        self.is_rolling = !follows_reset && self.latest.is_full && is_next;
        follows_reset
    }

    /// The rate at which quota has come back since the baseline, if enough has to tell.
    fn observe_refill(&mut self, reading: Reading, is_window: bool) -> Option<f64> {
        // A refused send may or may not have been charged.
        self.baseline.take_if(|baseline| baseline.sent <= self.refused);
        let baseline = *self.baseline.get_or_insert(reading);
        let elapsed = reading.sent.checked_sub(baseline.sent).filter(|&it| it >= SECOND)?;
        let spent = reading.charged.wrapping_sub(baseline.charged) as i64 as f64;
        let returned = reading.remaining - baseline.remaining + spent;
        if returned <= self.noise() {
            return None;
        }
        self.baseline = Some(reading);
        // A new window would hold nothing but what has been sent since.
        self.is_rolling |= is_window && self.capacity - reading.remaining > spent + self.noise();
        Some(returned / seconds(elapsed))
    }

    fn rate(&self, advert: &Advertised, observed: Option<f64>, took: Nanos) -> f64 {
        let (reset, used) = (advert.reset.unwrap_or(0), self.capacity - self.latest.remaining);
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
            self.end_window();
            (self.left, self.last_reset) = (self.left.max(0.0) + 1.0, at);
        }
        let elapsed = seconds(now.saturating_sub(self.refills_from));
        self.left = (self.left + self.per_second * elapsed).min(self.capacity);
        self.refills_from = self.refills_from.max(now);
    }

    fn end_window(&mut self) {
        self.false_alarms += u32::from(self.left < 1.0 && !self.is_rolling);
        if self.false_alarms > 1 {
            (self.share, self.false_alarms) = (self.share * 0.5, 0);
        }
    }

    /// The wait for `own`, as the last of `load`. One that is larger than the limit waits until it is full.
    pub(super) fn wait(&self, own: Load, load: Load, is_busy: bool, now: Tick) -> Nanos {
        let (own, load) = (self.charge(own), self.charge(load));
        let is_flowing = self.resets.is_none() && (self.last_reset == 0 || self.is_rolling);
        let margin = if is_flowing { self.margin(is_busy) } else { 0.0 };
        let short = load - own + (own + margin).min(self.capacity) - self.left;
        // Less a little, so that rounding can't leave a wait that never ends.
        if own == 0.0 || short <= self.per_second * 1e-6 || self.is_contradicted() {
            return 0;
        }
        let short = short - if self.resets.is_some() { 1.0 } else { 0.0 };
        let refill = (short / self.per_second * SECOND as f64).ceil() as Nanos;
        self.refills_from.saturating_sub(now).saturating_add(refill)
    }

    /// How far two readings may differ only because sends overtook each other.
    fn noise(&self) -> f64 {
        1.0 + self.capacity * 0.1
    }

    /// Allows for costs that are guessed or rounded and, where `is_busy`, for uneven network delay.
    fn margin(&self, is_busy: bool) -> f64 {
        let overtaken = if is_busy { seconds(UNEVEN) * self.per_second } else { 0.0 };
        let guessed = if self.unit == Unit::Cost { self.capacity * 0.02 } else { 0.0 };
        (overtaken.min(self.most * 0.1) + guessed).min(self.capacity * 0.1)
    }
}
