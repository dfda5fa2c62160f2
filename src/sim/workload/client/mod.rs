//! What makes the calls, and the loop that runs it against the server.

pub(super) mod ideal;
pub(super) mod plain;
pub(super) mod retriers;

use std::time::Duration;

use super::answer::Answer;
use super::plan::Plan;
use super::report::{Counts, Limits, Report};
use super::server::Server;
use super::world::{Event, Request, World};
use crate::StopReason;
use crate::sim::agenda::Overrun;

/// A client is told nothing of a call that has ended.
pub(super) trait Client {
    fn start(&mut self, call: u32, world: &mut World<'_>) {
        world.send(call);
    }

    fn poll(&mut self, _call: u32, _world: &mut World<'_>) {}

    fn reply(&mut self, request: Request, answer: &Answer, world: &mut World<'_>);

    fn give_up(&mut self, call: u32, world: &mut World<'_>) {
        world.end(call, Err(StopReason::Cancelled));
    }

    /// A request has crossed the network.
    fn arrive(&mut self, request: Request, server: &mut Server<'_>, world: &mut World<'_>) {
        server.receive(request, world);
    }

    fn after_event(&mut self, _server: &mut Server<'_>, _world: &mut World<'_>) {}

    fn learned(&self, _at: Duration) -> Limits {
        Limits::default()
    }
}

pub(super) fn run(
    plan: &Plan,
    seed: u64,
    mut client: impl Client,
    observe: &mut dyn FnMut(&Counts),
) -> Result<Report, Overrun> {
    let mut server = Server::new(plan, seed);
    let mut world = World::new(plan, seed, observe);
    while let Some((at, event)) = world.agenda.next()? {
        let world = &mut world;
        // Timers outlive their calls, and must not stretch the history.
        if !world.is_over() {
            let before = world.at;
            world.report.advance(at, || client.learned(before));
        }
        world.at = at;
        match event {
            Event::Expiry => server.expire(world),
            Event::WorkEnds(request) => server.end_work(request, world),
            Event::Arrival(request) => client.arrive(request, &mut server, world),
            Event::Reply(Request { call, .. }, _) | Event::GiveUp(call) | Event::Poll(call)
                if world.caller(call).end.is_some() => {}
            Event::Reply(request, answer) => {
                let process = world.process(request.call);
                world.has_had_reply[process] = true;
                client.reply(request, &answer, world);
            }
            Event::GiveUp(call) => client.give_up(call, world),
            Event::Poll(call) => client.poll(call, world),
            Event::Due(call) if !world.find_worker(call) => {}
            Event::Due(call) | Event::Start(call) => {
                world.start(call);
                client.start(call, world);
            }
        }
        client.after_event(&mut server, world);
    }
    Ok(world.report.finish(&world.callers, plan.traffic.len()))
}
