//! The event loop that plays a scenario.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::record::{CallRecord, SendRecord};
use super::script::{CallScript, Script};
use crate::base::stop::Spoken;
use crate::base::time::nanos;
use crate::base::woken::Woken;
use crate::sim::agenda::{Agenda, Overrun};
use crate::{Call, Now, Policy, Printable, Reply, Retrier, Step};

/// Something that happened to one call. It prints as a line of a timeline.
#[derive(Debug)]
pub struct Moment<'a> {
    at: Duration,
    index: usize,
    what: What<'a>,
}

#[derive(Debug)]
enum What<'a> {
    Step(&'a Step),
    Reply(Reply<'a>, Option<&'a str>),
}

/// In the order in which they happen at one instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Reply,
    Cancel,
    Poll,
}

struct Player<'s> {
    script: &'s CallScript,
    start: Duration,
    /// From its first event until its end.
    call: Option<Box<Call>>,
    /// Its next poll. Any other on the agenda has been overtaken.
    poll_at: Option<Duration>,
    record: CallRecord,
}

pub(super) fn play(
    script: &Script,
    policy: Policy,
    observe: &mut dyn FnMut(Moment<'_>),
) -> Result<Vec<CallRecord>, Overrun> {
    let retrier = Retrier::new(policy, script.seed);
    let epoch = Now::from_nanos(0, script.start);
    let (mut players, mut agenda) = (Vec::new(), Agenda::new());
    for (index, (script, start)) in script.starts().enumerate() {
        agenda.add(start, (Event::Poll, start, index));
        if let Some(after) = script.cancel_after {
            agenda.add(start + after, (Event::Cancel, start, index));
        }
        let record = CallRecord::default();
        players.push(Player { script, start, call: None, poll_at: Some(start), record });
    }
    let woken = Arc::<Woken>::default();
    while let Some((at, (event, _, index))) = agenda.next()? {
        let (player, now) = (&mut players[index], epoch + at);
        if event == Event::Poll && player.poll_at.take_if(|due| *due == at).is_none() {
            continue;
        }
        let next =
            player.take(event, &retrier, at, now, &mut |what| observe(Moment { at, index, what }));
        if let (Some(call), Some((_, Event::Poll))) = (&mut player.call, next) {
            call.wake_with(&woken.waker(index as u64));
        }
        let own = next.map(|(after, event)| (index, at + after, event));
        let others = std::iter::from_fn(|| Some((woken.pop()? as usize, at, Event::Poll)));
        for (index, at, event) in own.into_iter().chain(others) {
            let player = &mut players[index];
            if event == Event::Poll {
                player.poll_at = Some(at);
            }
            agenda.add(at, (event, player.start, index));
        }
    }
    Ok(players.into_iter().map(|player| player.record).collect())
}

impl Player<'_> {
    /// Returns the call's next event, and how soon it comes.
    fn take(
        &mut self,
        event: Event,
        retrier: &Retrier,
        at: Duration,
        now: Now,
        observe: &mut dyn FnMut(What<'_>),
    ) -> Option<(Duration, Event)> {
        if self.call.is_none() && self.record.end.is_empty() && at == self.start {
            self.call = Some(Box::new(retrier.call(self.script.options, now)));
        }
        let call = self.call.as_mut()?;
        match event {
            Event::Reply => {
                let script = self.script.reply_to(call.attempts());
                script.redirected.into_iter().for_each(|status| call.redirected(status));
                let reply = script.reply();
                call.handle_reply(call.attempts(), reply, now).ok()?;
                observe(What::Reply(reply, call.tag()));
                return Some((Duration::ZERO, Event::Poll));
            }
            Event::Cancel => call.cancel(now),
            Event::Poll => {}
        }
        let step = call.poll(now);
        if !matches!(step, Step::Wait { is_new: false, .. }) {
            observe(What::Step(&step));
        }
        let record = &mut self.record;
        match step {
            Step::Send { attempt, timeout, .. } => {
                let after = self.script.reply_to(attempt).after;
                record.sends.push(SendRecord { at, timeout, answered: at + after.min(timeout) });
                let event = if after <= timeout { Event::Reply } else { Event::Poll };
                return Some((after.min(timeout), event));
            }
            Step::Wait { delay, .. } | Step::InFlight { delay, .. } => {
                return Some((delay, Event::Poll));
            }
            Step::Done => record.end = "done",
            Step::Stop(stop) => {
                (record.end, record.retry_in) = (stop.reason().as_str(), stop.retry_in());
                record.may_have_run = stop.may_have_run();
            }
        }
        (record.ended, record.status, record.tag) =
            (at, call.status(), call.tag().map(str::to_owned));
        self.call = None;
        None
    }
}

impl fmt::Display for Moment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>12.3}s  call {:<4} ", self.at.as_secs_f64(), self.index + 1)?;
        match self.what {
            What::Reply(Reply::Failure(failure), _) => write!(f, "reply  {}", failure.as_str()),
            What::Reply(Reply::Response { status, .. }, None) => write!(f, "reply  {status}"),
            What::Reply(Reply::Response { status, .. }, Some(tag)) => {
                write!(f, "reply  {status} {}", Printable(tag))
            }
            What::Step(Step::Send { attempt, timeout, .. }) => {
                write!(f, "send   attempt {attempt}, timeout {}", Spoken(nanos(*timeout)))
            }
            What::Step(Step::Wait { expected, reason, .. }) => {
                write!(f, "wait   {} ({})", Spoken(nanos(*expected)), reason.as_str())
            }
            What::Step(Step::InFlight { .. }) => f.write_str("in flight"),
            What::Step(Step::Done) => f.write_str("done"),
            What::Step(Step::Stop(stop)) => write!(f, "stop   {}: {stop}", stop.reason().as_str()),
        }
    }
}
