//! The yardstick: a client that sees the server's state.
//!
//! It times each request to arrive at the first instant when the server would take it and start on
//! it. That is played by holding requests in a line for each route, in place of refusing them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::Client;
use crate::StopReason;
use crate::sim::workload::answer::Answer;
use crate::sim::workload::dice::Purpose;
use crate::sim::workload::plan::Fault;
use crate::sim::workload::server::{Room, Server};
use crate::sim::workload::world::{Event, Request, World};

const MAX_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct Ideal {
    lines: BTreeMap<String, Line>,
    /// Calls whose attempt was struck by chance, and that may go again.
    unlucky: BTreeSet<u32>,
}

#[derive(Default)]
struct Line {
    requests: VecDeque<Request>,
    /// The last instant for which it set a timer.
    timer: Duration,
}

impl Client for Ideal {
    fn reply(&mut self, Request { call, .. }: Request, answer: &Answer, world: &mut World<'_>) {
        if self.unlucky.remove(&call) {
            world.send(call);
        } else if answer.response().is_ok_and(|response| response.status == 200) {
            world.end(call, Ok(()));
        } else {
            world.end(call, Err(StopReason::AttemptsExhausted));
        }
    }

    fn arrive(&mut self, request: Request, _: &mut Server<'_>, world: &mut World<'_>) {
        let route = world.caller(request.call).route;
        self.lines.entry(route.into()).or_default().requests.push_back(request);
    }

    fn after_event(&mut self, server: &mut Server<'_>, world: &mut World<'_>) {
        for line in self.lines.values_mut() {
            while let Some(&request) = line.requests.front() {
                if is_in_time(request, server, world) {
                    let Some(at) = turn(request, server, world) else { break };
                    if at > world.at {
                        if std::mem::replace(&mut line.timer, at) != at {
                            world.agenda.add(at, Event::Poll(request.call));
                        }
                        break;
                    }
                    self.unlucky.extend(may_go_again(request, world).then_some(request.call));
                    server.receive(request, world);
                }
                line.requests.pop_front();
            }
        }
    }
}

fn may_go_again(request: Request, world: &World<'_>) -> bool {
    let is_idempotent = world.caller(request.call).is_idempotent();
    let Some(incident) = Server::incident(request, world) else { return false };
    let has_run = !matches!(incident.fault, Fault::Refused | Fault::Response(..));
    request.attempt < MAX_ATTEMPTS && incident.share < 1.0 && (is_idempotent || !has_run)
}

/// Whether the caller would still be there for the answer.
fn is_in_time(request: Request, server: &Server<'_>, world: &World<'_>) -> bool {
    let caller = world.caller(request.call);
    caller.give_up_after.is_none_or(|after| {
        let needed =
            server.work_time(request.call, world) + world.delay(Purpose::Homeward, request);
        world.at + needed <= caller.start + after
    })
}

/// When to look again, which is now if the request may go. `None` if that is when another ends.
fn turn(request: Request, server: &mut Server<'_>, world: &World<'_>) -> Option<Duration> {
    let (plan, at, route) = (world.plan, world.at, world.caller(request.call).route);
    let outages = plan.incidents.iter().filter(|it| it.is_outage(route) && it.is_on(at));
    if let Some(end) = outages.map(|it| it.end).max_by_key(|end| end.unwrap_or(Duration::MAX)) {
        // Nothing is gained by waiting for an outage that never ends.
        return end.or(Some(at));
    }
    let change = plan.limits.iter().filter_map(|limit| limit.next_change(at)).min();
    match server.room(request, world) {
        Room::Never => Some(at),
        Room::Now if server.has_idle_worker() => Some(at),
        Room::In(wait) => change.into_iter().chain([at + wait]).min(),
        Room::Now | Room::WhenOneEnds => change,
    }
}
