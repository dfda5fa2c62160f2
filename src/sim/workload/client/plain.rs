//! The loop that redial replaces: three attempts, with nothing shared between calls.

use std::time::Duration;

use super::Client;
use crate::StopReason;
use crate::sim::workload::answer::Answer;
use crate::sim::workload::dice::Purpose;
use crate::sim::workload::world::{Event, Request, World};

const MAX_ATTEMPTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

pub struct PlainLoop;

impl Client for PlainLoop {
    fn poll(&mut self, call: u32, world: &mut World<'_>) {
        world.send(call);
    }

    fn reply(&mut self, request: Request, answer: &Answer, world: &mut World<'_>) {
        let (Request { call, attempt, .. }, response) = (request, answer.response().ok());
        match response.map(|response| response.status) {
            Some(200) => world.end(call, Ok(())),
            Some(status @ ..500) if status != 408 && status != 429 => {
                world.end(call, Err(StopReason::Rejected))
            }
            _ if attempt == MAX_ATTEMPTS => world.end(call, Err(StopReason::AttemptsExhausted)),
            _ => {
                let wait =
                    response.and_then(|response| response.retry_after).unwrap_or_else(|| {
                        let backoff = FIRST_BACKOFF * 2_u32.pow(attempt - 1);
                        world.dice(Purpose::Jitter, request).within((backoff * 3 / 4, backoff))
                    });
                world.agenda.add(world.at + wait, Event::Poll(call));
            }
        }
    }
}
