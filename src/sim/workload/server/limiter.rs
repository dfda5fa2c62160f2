//! The server's limiters. They share no code with the retrier's limits, which they are there to check.

use std::collections::VecDeque;
use std::time::Duration;

use crate::sim::workload::dice::Dice;
use crate::sim::workload::plan::{Kind, Limit};

pub struct Limiter<'a> {
    pub limit: &'a Limit,
    /// The instant of which `state` speaks.
    at: Duration,
    state: State,
}

enum State {
    /// Each arrival in the window has the instant when it leaves, and `total` as of then.
    Sliding {
        arrivals: VecDeque<(Duration, u64)>,
        total: u64,
        departed: u64,
    },
    Fixed {
        end: Duration,
        used: u64,
    },
    /// One unit is as many drops as `per_ms` has nanoseconds, so that refilling is exact.
    Bucket {
        drops: u128,
    },
    Cap {
        in_flight: u64,
    },
}

/// When a limiter will have room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    Now,
    In(Duration),
    WhenOneEnds,
    Never,
}

/// What a limiter can say of itself in headers.
pub struct Gauge {
    pub remaining: u64,
    pub until_more: Duration,
    pub until_full: Duration,
}

impl<'a> Limiter<'a> {
    pub fn new(limit: &'a Limit, mut phase: Dice) -> Self {
        let (at, per) = (Duration::ZERO, limit.per);
        let state = match limit.kind {
            Kind::Sliding => State::Sliding { arrivals: VecDeque::new(), total: 0, departed: 0 },
            Kind::Fixed => State::Fixed { end: phase.within((at, per)), used: 0 },
            Kind::Bucket => State::Bucket { drops: drops_in(limit, limit.size(at)) },
            Kind::Cap => State::Cap { in_flight: 0 },
        };
        Self { limit, at, state }
    }

    pub fn advance(&mut self, to: Duration) {
        let limit = self.limit;
        match &mut self.state {
            State::Sliding { arrivals, departed, .. } => {
                while let Some(&(_, total)) = arrivals.front().filter(|(leaves, _)| *leaves <= to) {
                    *departed = total;
                    arrivals.pop_front();
                }
            }
            State::Fixed { end, used } if *end <= to => {
                let elapsed = duration((to - *end).as_nanos() % limit.per.as_nanos());
                (*end, *used) = (to - elapsed + limit.per, 0);
            }
            State::Fixed { .. } | State::Cap { .. } => {}
            State::Bucket { drops } => {
                while self.at < to {
                    let until = limit.next_change(self.at).map_or(to, |change| change.min(to));
                    *drops += (until - self.at).as_nanos() * u128::from(limit.amount(self.at));
                    let size = limit.size(self.at).min(limit.size(until));
                    *drops = drops_in(limit, size).min(*drops);
                    self.at = until;
                }
            }
        }
        self.at = to;
    }

    pub fn room_for_request(&self, cost: u32) -> Room {
        self.room_for(self.units(cost))
    }

    /// Counts a request, whether or not it fits. A bucket runs up no debt.
    pub fn count(&mut self, cost: u32) {
        let units = self.units(cost);
        match &mut self.state {
            State::Sliding { arrivals, total, .. } => {
                *total += units;
                arrivals.push_back((self.at + self.limit.per, *total));
            }
            State::Fixed { used, .. } | State::Cap { in_flight: used } => *used += units,
            State::Bucket { drops } => *drops = drops.saturating_sub(drops_in(self.limit, units)),
        }
    }

    /// A request that was counted has been answered.
    pub fn release(&mut self) {
        if let State::Cap { in_flight } = &mut self.state {
            *in_flight -= 1;
        }
    }

    pub fn gauge(&self) -> Gauge {
        let (size, remaining) = (self.limit.size(self.at), self.remaining());
        let until = |units| match (&self.state, self.room_for(units)) {
            (State::Fixed { end, .. }, _) => *end - self.at,
            (_, Room::In(wait)) => wait,
            _ => Duration::ZERO,
        };
        Gauge { remaining, until_more: until(remaining + 1), until_full: until(size) }
    }

    fn units(&self, cost: u32) -> u64 {
        if self.limit.counts_cost { cost.into() } else { 1 }
    }

    fn remaining(&self) -> u64 {
        let size = self.limit.size(self.at);
        match self.state {
            State::Sliding { total, departed, .. } => size.saturating_sub(total - departed),
            State::Fixed { used, .. } | State::Cap { in_flight: used } => size.saturating_sub(used),
            State::Bucket { drops } => (drops / drops_in(self.limit, 1)) as u64,
        }
    }

    /// By the limit as it stands: a server does not foresee a change.
    fn room_for(&self, units: u64) -> Room {
        let Some(others) = self.limit.size(self.at).checked_sub(units) else { return Room::Never };
        if units <= self.remaining() {
            return Room::Now;
        }
        match &self.state {
            State::Sliding { arrivals, total, .. } => {
                let last_to_leave = arrivals.partition_point(|(_, then)| total - then > others);
                Room::In(arrivals[last_to_leave].0 - self.at)
            }
            State::Fixed { end, .. } => Room::In(*end - self.at),
            State::Bucket { drops } => {
                let missing = drops_in(self.limit, units) - drops;
                Room::In(duration(missing.div_ceil(self.limit.amount(self.at).into())))
            }
            State::Cap { .. } => Room::WhenOneEnds,
        }
    }
}

fn drops_in(limit: &Limit, units: u64) -> u128 {
    u128::from(units) * limit.per.as_nanos()
}

fn duration(nanos: u128) -> Duration {
    Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
}
