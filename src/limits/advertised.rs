//! The limits that a server advertises, kept up to date between its replies.

use super::counter::{Answered, Counter, UNEVEN};
use super::{Load, Wait, never_fits};
use crate::base::step::WaitReason;
use crate::base::stop::Cause;
use crate::base::time::{Nanos, SECOND, Tick};
use crate::decide::Signal;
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
    successes: u8,
}

impl Counters {
    pub(crate) fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    pub(crate) fn forget(&mut self) {
        self.counters.clear();
    }

    /// The limits that are thought to cover every call of the scope.
    fn binding(&self, now: Tick) -> impl Iterator<Item = &Counter> {
        self.counters.iter().filter(move |counter| !counter.is_doubted(now))
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.counters.iter().any(|counter| counter.left < 1.0)
    }

    /// Brings every counter up to the present.
    pub(crate) fn refill(&mut self, now: Tick) {
        self.counters.retain_mut(|counter| {
            counter.refill(now);
            let is_spent = counter.left < 1.0 && !counter.is_doubted(now);
            is_spent || now - counter.heard < MEMORY && counter.has_known_size()
        });
    }

    pub(crate) fn stop(&self, own: Load, now: Tick) -> Option<Cause> {
        let is_too_small = |counter: &Counter| {
            counter.is_stated
                && counter.unit == Unit::Cost
                && own.cost as f64 > counter.capacity
                && now - counter.heard < FRESH
        };
        self.binding(now).any(is_too_small).then(|| never_fits(WaitReason::Advertised))
    }

    /// The wait for the call `own`, as the last of `load`. Where `is_busy`, other sends may overtake
    /// it, and a margin is kept for them.
    pub(crate) fn wait(&self, own: Load, load: Load, is_busy: bool, now: Tick) -> Option<Wait> {
        let longest = |load| {
            self.binding(now)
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
        signal: Signal,
        now: Tick,
    ) {
        // The send was made before these counters were, if its scope was dropped in between.
        if send.total.calls > self.sent.calls {
            return;
        }
        if signal == Signal::Throttled {
            self.last_refusal = now;
        }
        for advert in adverts.iter().filter(|advert| Counter::can_follow(advert)) {
            let is_new = self.counters.iter().all(|counter| counter.id != advert.id);
            if is_new && self.counters.len() < MAX_COUNTERS {
                self.counters.push(Counter::new(advert.id, advert.unit, self.successes));
            }
            if let Some(counter) = self.counters.iter_mut().find(|counter| counter.id == advert.id)
            {
                counter.refill(now);
                counter.hear(advert, send, self.sent, self.last_refusal, now);
            }
        }
        if signal == Signal::Done {
            self.successes = self.successes.saturating_add(1);
            for counter in &mut self.counters {
                counter
                    .note_success(adverts.iter().find(|advert| advert.id == counter.id), send.sent);
            }
        }
    }
}
