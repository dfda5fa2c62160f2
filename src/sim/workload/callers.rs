//! The application: which calls it makes, and when.

use std::collections::VecDeque;
use std::time::Duration;

use super::dice::{Dice, Purpose};
use super::plan::{Costs, Plan, Span, Traffic};

pub(super) struct Caller<'a> {
    pub traffic: &'a Traffic,
    /// The place of `traffic` in the file.
    pub group: usize,
    /// When it is due and, once it has started, when it did.
    pub start: Duration,
    pub patience: Option<Duration>,
    pub cost: u32,
    /// It is in no incident's streak.
    pub is_healthy: bool,
    pub first_send: Option<Duration>,
    pub has_ended: bool,
}

struct Pool {
    idle: u32,
    due: VecDeque<u32>,
}

/// Every call. A call's number is its place in the order in which they fall due.
pub(super) struct Callers<'a> {
    callers: Vec<Caller<'a>>,
    /// One for each entry of the traffic.
    pools: Vec<Pool>,
}

impl<'a> Callers<'a> {
    pub(super) fn new(plan: &'a Plan, seed: u64) -> Self {
        let each = (plan.traffic.iter().enumerate())
            .flat_map(|(group, all)| (0..all.calls.0).map(move |nth| (group, all, nth)));
        let mut callers: Vec<_> = (each.zip(0..))
            .map(|((group, traffic, nth), owner)| {
                let dice = |purpose| Dice::new(seed, purpose, owner, 0);
                let late = dice(Purpose::Start).within(Span(Duration::ZERO, traffic.spread_ms.0));
                let Costs(least, most) = traffic.cost;
                Caller {
                    traffic,
                    group,
                    start: traffic.at_ms.0 + traffic.every_ms.0 * nth + late,
                    patience: traffic.give_up_ms.map(|span| dice(Purpose::Patience).within(span)),
                    cost: dice(Purpose::Cost).between(least, most),
                    is_healthy: true,
                    first_send: None,
                    has_ended: false,
                }
            })
            .collect();
        callers.sort_by_key(|caller| caller.start);
        for (caller, call) in callers.iter_mut().zip(0..) {
            caller.is_healthy = plan
                .incidents
                .iter()
                .all(|incident| incident.singles_out(call, seed) != Some(true));
        }
        let pools = plan.traffic.iter().map(|traffic| Pool {
            idle: traffic.pool.unwrap_or(traffic.calls).0,
            due: VecDeque::new(),
        });
        Self { callers, pools: pools.collect() }
    }

    pub(super) fn len(&self) -> u32 {
        self.callers.len() as u32
    }

    pub(super) fn get(&self, call: u32) -> &Caller<'a> {
        &self.callers[call as usize]
    }

    pub(super) fn get_mut(&mut self, call: u32) -> &mut Caller<'a> {
        &mut self.callers[call as usize]
    }

    /// Gives a call that is due a worker of its pool, or else has it wait for one.
    pub(super) fn hire(&mut self, call: u32) -> bool {
        let pool = &mut self.pools[self.callers[call as usize].group];
        match pool.idle.checked_sub(1) {
            Some(idle) => pool.idle = idle,
            None => {
                pool.due.push_back(call);
                return false;
            }
        }
        true
    }

    /// Ends a call, and gives the call that its worker takes next.
    pub(super) fn end(&mut self, call: u32) -> Option<u32> {
        let caller = &mut self.callers[call as usize];
        caller.has_ended = true;
        let pool = &mut self.pools[caller.group];
        pool.idle += u32::from(pool.due.is_empty());
        pool.due.pop_front()
    }
}
