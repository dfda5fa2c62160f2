//! The yardstick: a client that sees the server's state.
//!
//! It times each request to arrive at the first instant when the server would take it and start on
//! it. That is played by holding requests at the server's door, in order, in place of refusing them.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::dice::Purpose;
use super::plan::Incident;
use super::run::Client;
use super::server::{Answer, Room, Server};
use super::world::{Event, Request, World};
use crate::StopReason;

const MAX_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub(super) struct Ideal {
    door: VecDeque<Request>,
    /// The last instant for which it set a timer.
    next_look: Duration,
    /// Calls whose attempt was struck by chance, and that may go again.
    unlucky: BTreeSet<u32>,
}

enum Turn {
    Now,
    At(Duration),
    WhenOneEnds,
}

impl Client for Ideal {
    fn start(&mut self, call: u32, world: &mut World<'_>) {
        world.send(Request { call, attempt: 1, is_opening: false });
    }

    fn reply(&mut self, request: Request, answer: &Answer, world: &mut World<'_>) {
        if self.unlucky.remove(&request.call) {
            world.send(Request { attempt: request.attempt + 1, ..request });
        } else if answer.response().is_ok_and(|response| response.status == 200) {
            world.end(request.call, Ok(()));
        } else {
            world.end(request.call, Err(StopReason::AttemptsExhausted));
        }
    }

    fn give_up(&mut self, call: u32, world: &mut World<'_>) {
        world.end(call, Err(StopReason::Cancelled));
    }

    fn arrive(&mut self, request: Request, _: &mut Server<'_>, _: &mut World<'_>) {
        self.door.push_back(request);
    }

    fn settle(&mut self, server: &mut Server<'_>, world: &mut World<'_>) {
        while let Some(&request) = self.door.front() {
            if is_in_time(request, server, world) {
                match turn(request, server, world) {
                    Turn::Now => self.admit(request, server, world),
                    Turn::At(at) if at != self.next_look => {
                        self.next_look = at;
                        return world.agenda.add(at, Event::Poll(request.call));
                    }
                    Turn::At(_) | Turn::WhenOneEnds => return,
                }
            }
            self.door.pop_front();
        }
    }
}

impl Ideal {
    fn admit(&mut self, request: Request, server: &mut Server<'_>, world: &mut World<'_>) {
        let is_idempotent = world.callers.get(request.call).traffic.idempotent;
        let may_pass = |incident: &Incident| {
            incident.share < 1.0 && (is_idempotent || !incident.kind.runs_a_capture())
        };
        if request.attempt < MAX_ATTEMPTS
            && server.incident(request, world.at).is_some_and(may_pass)
        {
            self.unlucky.insert(request.call);
        }
        server.receive(request, world);
    }
}

/// Whether the caller would still be there for the answer.
fn is_in_time(request: Request, server: &Server<'_>, world: &World<'_>) -> bool {
    let caller = world.callers.get(request.call);
    caller.patience.is_none_or(|patience| {
        let needed = server.fetch_time(request.call) + world.delay(Purpose::Homeward, request);
        world.at + needed <= caller.start + patience
    })
}

fn turn(request: Request, server: &mut Server<'_>, world: &World<'_>) -> Turn {
    let World { plan, at, .. } = *world;
    let outages = plan.incidents.iter().filter(|it| it.is_outage() && it.is_on(at));
    if let Some(end) = outages.map(Incident::end).max_by_key(|end| end.unwrap_or(Duration::MAX)) {
        // Nothing is gained by waiting for an outage that never ends.
        return end.map_or(Turn::Now, Turn::At);
    }
    let change = plan.server.limits().iter().filter_map(|limit| limit.next_change(at)).min();
    match server.room(world.callers.get(request.call).cost, at) {
        Room::Never => Turn::Now,
        Room::Now if server.has_idle_worker() => Turn::Now,
        Room::In(wait) => Turn::At(change.map_or(at + wait, |change| change.min(at + wait))),
        Room::Now | Room::WhenOneEnds => change.map_or(Turn::WhenOneEnds, Turn::At),
    }
}
