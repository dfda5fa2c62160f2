//! One of a policy's rate limits: a sliding window, or a bucket.

use std::collections::VecDeque;

use super::Load;
use crate::base::time::{Nanos, Tick};
use crate::policy::RateLimit;
use crate::reply::advertised::Unit;

/// A window's log starts with room for so many sends, and grows only if a span holds more.
const FIRST_LOG: u64 = 32;
const MOST_LOWS: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Rate {
    pub limit: RateLimit,
    spent: Spent,
}

#[derive(Clone, Debug)]
enum Spent {
    /// A send holds its share for a span, so no half-open span holds more than the limit.
    Window {
        /// Each send, oldest first, with the total that was taken before it.
        log: VecDeque<(Tick, u64)>,
        total: u64,
    },
    Bucket {
        full_at: Tick,
        /// For a limit on cost: each send that found less debt than any since has, with that debt.
        /// A refund can't be more than the least since its send, or the bucket would have overflowed.
        lows: Vec<(Tick, Nanos)>,
    },
}

/// What a limit has spent, in a form that any other limit of its unit can take over.
#[derive(Clone, Debug)]
pub(crate) struct Spending {
    pub unit: Unit,
    pub span: Nanos,
    /// A bucket's debt stands as one send.
    pub is_bucket: bool,
    /// Oldest first.
    pub sends: Vec<(Tick, u64)>,
}

impl Rate {
    pub(crate) fn new(limit: RateLimit) -> Self {
        let spent = match limit.burst {
            Some(_) => Spent::Bucket { full_at: 0, lows: Vec::new() },
            None => {
                let log = VecDeque::with_capacity(limit.amount.min(FIRST_LOG) as usize);
                Spent::Window { log, total: 0 }
            }
        };
        Self { limit, spent }
    }

    /// A limit that goes on from the one among `earlier` that knows most about it.
    pub(crate) fn after(limit: RateLimit, earlier: &[Spending]) -> Self {
        let mut rate = Self::new(limit);
        let kin = earlier.iter().filter(|spending| spending.unit == limit.unit);
        let best = match limit.burst {
            Some(_) => kin.min_by_key(|it| {
                (
                    !it.is_bucket,
                    it.span.abs_diff(limit.span),
                    !it.sends.first().map_or(0, |it| it.1),
                )
            }),
            None => kin.max_by_key(|it| (!it.is_bucket, it.span)),
        };
        for &(at, amount) in best.iter().flat_map(|spending| &spending.sends) {
            rate.spend(amount.min(Load::MAX_COST), at);
        }
        rate
    }

    /// The most that one send may take.
    pub(crate) fn capacity(&self) -> u64 {
        self.limit.burst.unwrap_or(self.limit.amount)
    }

    /// How long until the last send of `load` can go, if the others go as soon as they can.
    #[inline(always)]
    pub(crate) fn wait(&self, load: Load, now: Tick) -> Nanos {
        let needed = load.counted_in(self.limit.unit);
        if let Spent::Window { log, total } = &self.spent
            && log.front().map_or(0, |oldest| total.wrapping_sub(oldest.1)) + needed
                <= self.limit.amount
        {
            return 0;
        }
        self.wait_for(needed, now)
    }

    fn wait_for(&self, needed: u64, now: Tick) -> Nanos {
        let RateLimit { amount, span, .. } = self.limit;
        match &self.spent {
            _ if needed == 0 => 0,
            Spent::Bucket { full_at, .. } => (full_at.saturating_sub(now))
                .saturating_add(self.refill_time(needed))
                .saturating_sub(self.refill_time(self.capacity())),
            Spent::Window { log, total } => {
                let whole_spans = if needed > amount { (needed - 1) / amount } else { 0 };
                let may_stay = amount - (needed - whole_spans * amount);
                let must_leave = |&(_, before): &(Tick, u64)| total.wrapping_sub(before) > may_stay;
                let free_at = match log.front() {
                    Some(oldest) if must_leave(oldest) => {
                        log[log.partition_point(must_leave) - 1].0.saturating_add(span)
                    }
                    _ => 0,
                };
                free_at.saturating_sub(now).saturating_add(span.saturating_mul(whole_spans))
            }
        }
    }

    /// `now` is no earlier than any send before it.
    #[inline(always)]
    pub(crate) fn take(&mut self, load: Load, now: Tick) {
        self.spend(load.counted_in(self.limit.unit), now);
    }

    #[inline(always)]
    fn spend(&mut self, amount: u64, now: Tick) {
        match &mut self.spent {
            _ if amount == 0 => {}
            Spent::Bucket { .. } => self.spend_from_bucket(amount, now),
            Spent::Window { log, total } => {
                let is_over =
                    |&(sent, _): &(Tick, u64)| now.saturating_sub(sent) >= self.limit.span;
                if log.len() == log.capacity() && log.front().is_some_and(is_over) {
                    log.pop_front();
                }
                log.push_back((now, *total));
                *total = total.wrapping_add(amount);
            }
        }
    }

    fn spend_from_bucket(&mut self, amount: u64, now: Tick) {
        let refill = self.refill_time(amount);
        let Spent::Bucket { full_at, lows } = &mut self.spent else { return };
        if self.limit.unit == Unit::Cost {
            let debt = full_at.saturating_sub(now);
            lows.truncate(lows.partition_point(|low| low.1 < debt));
            match lows.get_mut(MOST_LOWS - 1) {
                Some(last) => last.0 = now,
                None => lows.push((now, debt)),
            }
        }
        *full_at = now.max(*full_at).saturating_add(refill);
    }

    /// Gives back cost that the send made at `sent` was charged and did not use.
    pub(crate) fn refund(&mut self, cost: u64, sent: Tick) {
        let refill = self.refill_time(cost);
        match &mut self.spent {
            _ if self.limit.unit != Unit::Cost => {}
            Spent::Bucket { full_at, lows } => {
                let since = lows.partition_point(|low| low.0 <= sent);
                let refund = lows.get(since).map_or(refill, |low| low.1.min(refill));
                lows[since..].iter_mut().for_each(|low| low.1 = low.1.saturating_sub(refund));
                *full_at = full_at.saturating_sub(refund);
            }
            Spent::Window { log, total } => {
                let first = log.partition_point(|&(at, _)| at < sent);
                let charged =
                    (first..log.len()).take_while(|&index| log[index].0 == sent).find(|&index| {
                        log.get(index + 1).map_or(*total, |next| next.1).wrapping_sub(log[index].1)
                            >= cost
                    });
                if let Some(index) = charged {
                    let later = log.range_mut(index + 1..).map(|(_, before)| before);
                    later.chain([total]).for_each(|sum| *sum = sum.wrapping_sub(cost));
                }
            }
        }
    }

    /// How much can be taken now.
    pub(crate) fn room(&self, now: Tick) -> u64 {
        self.capacity().saturating_sub(self.used(now))
    }

    /// Rounded up.
    fn used(&self, now: Tick) -> u64 {
        match &self.spent {
            Spent::Bucket { full_at, .. } => {
                let debt = u128::from(full_at.saturating_sub(now)) * u128::from(self.limit.amount);
                debt.div_ceil(self.limit.span.into()).try_into().unwrap_or(u64::MAX)
            }
            Spent::Window { log, total } => {
                let over =
                    log.partition_point(|&(at, _)| now.saturating_sub(at) >= self.limit.span);
                log.get(over).map_or(0, |&(_, before)| total.wrapping_sub(before))
            }
        }
    }

    pub(crate) fn spending(&self, now: Tick) -> Spending {
        let sends = match &self.spent {
            // Dated so that the part which has refilled already is not lost.
            Spent::Bucket { full_at, .. } => {
                let used = self.used(now);
                vec![(full_at.saturating_sub(self.refill_time(used)).min(now), used)]
            }
            Spent::Window { log, total } => {
                let afters = log.iter().skip(1).map(|&(_, before)| before).chain([*total]);
                let amount =
                    |(&(at, before), after): (&(Tick, u64), u64)| (at, after.wrapping_sub(before));
                log.iter().zip(afters).map(amount).collect()
            }
        };
        let RateLimit { unit, span, burst, .. } = self.limit;
        Spending { unit, span, is_bucket: burst.is_some(), sends }
    }

    /// Rounded up for each send, so that a bucket never runs fast.
    fn refill_time(&self, amount: u64) -> Nanos {
        let RateLimit { amount: per_span, span, unit, .. } = self.limit;
        match unit {
            Unit::Cost => (u128::from(amount) * u128::from(span))
                .div_ceil(per_span.into())
                .try_into()
                .unwrap_or(Nanos::MAX),
            _ => amount.saturating_mul(span.div_ceil(per_span)),
        }
    }
}
