//! The application: which calls it makes, when, and what becomes of them.

use std::time::Duration;

use super::dice::{Dice, Purpose};
use super::plan::{Plan, Traffic};

pub(super) struct Caller<'a> {
    pub traffic: &'a Traffic,
    /// The place of `traffic` in the file.
    pub entry: usize,
    /// Its request as the file has it, with any placeholders; empty if it has none.
    pub route: &'a str,
    /// When it is due and, once it has started, when it did.
    pub start: Duration,
    pub give_up_after: Option<Duration>,
    pub cost: u32,
    pub is_troubled: bool,
    pub sends: u32,
    pub first_send: Option<Duration>,
    pub end: Option<Duration>,
    pub is_finished: bool,
}

/// Every call. A call's number is its place here, in the order in which they fall due.
pub(super) fn callers(plan: &Plan, seed: u64) -> Vec<Caller<'_>> {
    let mut callers = Vec::with_capacity(plan.calls() as usize);
    for (entry, traffic) in plan.traffic.iter().enumerate() {
        let first = callers.len() as u32;
        for nth in 0..traffic.calls {
            let group = nth / traffic.together;
            let late = Dice::new(seed, Purpose::Start, first + group, 0)
                .within((Duration::ZERO, traffic.spread));
            let dice = |purpose| Dice::new(seed, purpose, first + nth, 0);
            let (routes, (least, most)) = (&traffic.routes, traffic.cost);
            let route = routes.get(dice(Purpose::Route).below(routes.len() as u64) as usize);
            callers.push(Caller {
                traffic,
                entry,
                route: route.map_or("", String::as_str),
                start: traffic.at + traffic.every * group + late,
                give_up_after: traffic.give_up.map(|span| dice(Purpose::GiveUp).within(span)),
                cost: least + dice(Purpose::Cost).below((most - least + 1).into()) as u32,
                is_troubled: traffic.troubled,
                sends: 0,
                first_send: None,
                end: None,
                is_finished: false,
            });
        }
    }
    callers.sort_by_key(|caller| caller.start);
    for (caller, call) in callers.iter_mut().zip(0..) {
        let mut streaks = plan.incidents.iter().filter(|incident| incident.streak.is_some());
        caller.is_troubled |= streaks.any(|incident| incident.covers(call, caller.route, seed));
    }
    callers
}

impl Caller<'_> {
    /// As the file says, or else by the method.
    pub(super) fn is_idempotent(&self) -> bool {
        self.traffic.idempotent.unwrap_or(self.route.starts_with("GET "))
    }

    /// The method and the URL of the call with this number.
    pub(super) fn request(&self, call: u32) -> String {
        // Five letters spell more numbers than a workload has calls.
        let letters = (0..5).map(|place| char::from(b'a' + (call / 26_u32.pow(place) % 26) as u8));
        self.route.replace("{n}", &call.to_string()).replace("{name}", &String::from_iter(letters))
    }
}
