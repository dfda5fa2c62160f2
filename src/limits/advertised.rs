//! The limits that a server advertises, kept up to date between its replies.

use super::counter::{Answered, Counter, UNEVEN};
use super::{Load, Wait, never_fits};
use crate::base::step::WaitReason;
use crate::base::stop::Cause;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::reply::advertised::{Advertised, Unit};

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
    /// The latest send, and its cost.
    latest: (Tick, u64),
    last_refusal: Tick,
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
        self.counters.retain_mut(|counter| {
            counter.refill(now);
            counter.left < 1.0 || now - counter.heard < MEMORY && counter.has_known_size()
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

    /// Returns all that the server will surely have seen when it answers this send.
    pub(crate) fn take(&mut self, load: Load, now: Tick) -> Load {
        let (before, cost) = std::mem::replace(&mut self.latest, (now, load.cost));
        let overtaken = Load { calls: 0, cost: if now - before < UNEVEN { cost } else { 0 } };
        self.sent = self.sent + load;
        self.counters.iter_mut().for_each(|it| it.left -= load.counted_in(it.unit) as f64);
        self.sent - overtaken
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

    pub(crate) fn hear(
        &mut self,
        adverts: &[Advertised],
        send: Answered,
        is_refused: bool,
        now: Tick,
    ) {
        if is_refused {
            self.last_refusal = now;
        } else {
            // A limit that the server no longer speaks of is gone, if it had no room for this send.
            let is_repeated = |id| adverts.iter().any(|advert| advert.id == id);
            let may_hold = |it: &Counter| it.left > -1.0 && now - it.heard < MEMORY;
            self.counters.retain(|it| may_hold(it) || it.heard >= send.sent || is_repeated(it.id));
        }
        for advert in adverts.iter().filter(|advert| Counter::can_follow(advert)) {
            let known = self.counters.iter().position(|counter| counter.id == advert.id);
            if known.is_none() && self.counters.len() < MAX_COUNTERS {
                self.counters.push(Counter::new(advert.id, advert.unit));
            }
            if let Some(counter) = self.counters.iter_mut().find(|counter| counter.id == advert.id)
            {
                counter.refill(now);
                counter.hear(advert, send, self.sent, self.last_refusal, now);
            }
        }
    }
}
