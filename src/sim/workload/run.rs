//! The closed loop: a client on one side of a network, and the server on the other.

use std::time::Duration;

use super::plan::Plan;
use super::report::{Counts, Limits, Report};
use super::server::{Answer, Server};
use super::world::{Event, Request, World};
use crate::sim::agenda::Overrun;

/// What makes the calls: real retriers, or the ideal. It hears nothing of a call that has ended.
pub(super) trait Client {
    fn start(&mut self, call: u32, world: &mut World<'_>);

    fn poll(&mut self, _call: u32, _world: &mut World<'_>) {}

    fn reply(&mut self, request: Request, answer: &Answer, world: &mut World<'_>);

    fn give_up(&mut self, call: u32, world: &mut World<'_>);

    /// A request has crossed the network.
    fn arrive(&mut self, request: Request, server: &mut Server<'_>, world: &mut World<'_>) {
        server.receive(request, world);
    }

    /// Follows every event.
    fn settle(&mut self, server: &mut Server<'_>, world: &mut World<'_>);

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
    let world = &mut World::new(plan, seed, observe);
    while let Some((at, event)) = world.agenda.next()? {
        // Timers outlive their calls, and must not stretch the history.
        if !world.is_over() {
            world.recorder.advance(at, || client.learned(world.at));
        }
        world.at = at;
        match event {
            Event::Expiry => server.expire(world),
            Event::WorkerFree => server.free_worker(world),
            Event::Arrival(request) => client.arrive(request, &mut server, world),
            Event::Reply(Request { call, .. }, _) | Event::GiveUp(call) | Event::Poll(call)
                if world.callers.get(call).has_ended => {}
            Event::Reply(request, answer) => client.reply(request, &answer, world),
            Event::GiveUp(call) => client.give_up(call, world),
            Event::Poll(call) => client.poll(call, world),
            Event::Due(call) if !world.fall_due(call) => {}
            Event::Due(call) | Event::Start(call) => {
                world.start(call);
                client.start(call, world);
            }
        }
        client.settle(&mut server, world);
    }
    Ok(world.recorder.finish())
}
