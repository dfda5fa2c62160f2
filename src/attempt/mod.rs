//! All that happens inside an attempt, for authors of drivers: redirects, resends, the look at a
//! response's body, and the timeout.
//!
//! An [`Exchange`] takes what the HTTP client reports, and answers with the [`Next`] thing to do.
//! So a driver is one loop, which only moves bytes and sorts errors.
//!
//! ```
//! use redial::attempt::{Exchange, Next, Response, Sending};
//! use redial::{CallOptions, Now, Policy, Request, Retrier, Step};
//!
//! let (retrier, now) = (Retrier::new(Policy::http(), 1), Now::from_nanos(0, 0));
//! let (api, files) = ("https://api.example.com/a", "https://files.example.com/b");
//! let request = Request::new("GET", api);
//! let mut exchange = Exchange::new(&retrier, CallOptions::new(), &request, Sending::default(), now);
//! assert!(matches!(exchange.poll(now), Next::Step(Step::Send { .. })));
//!
//! let moved = Response { status: 302, headers: &(), body: b"", more: true, redirect: Some((api, files)) };
//! let Next::Follow { hop, .. } = exchange.response(moved, now) else { panic!() };
//! assert!(hop.keeps("Accept") && !hop.keeps("Authorization"));
//!
//! let found = Response { status: 200, redirect: None, ..moved };
//! assert_eq!(exchange.response(found, now), Next::Step(Step::Done));
//! ```

pub mod redirect;

use std::fmt;
use std::task::Waker;
use std::time::Duration;

use crate::base::time::{MILLISECOND, Tick, nanos};
use crate::decide::may_follow_work;
use crate::{Call, CallOptions, Failure, Headers, MAX_BODY_WAIT, Now, Reply, ReplyError};
use crate::{Request, Retrier, Step};
use redirect::Hop;

/// How many times a request goes again at once, within one attempt, when the server says that it
/// did not take the stream. After that the attempt fails as [`NotSent`](Failure::NotSent).
pub const MAX_RESENDS: u32 = 16;

/// What a driver can do with one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sending {
    /// Follow no redirect. One is then the attempt's reply.
    pub follow_none: bool,
    /// The body can't be sent twice. The call gets one attempt, no resend and no hop that needs it.
    pub one_shot_body: bool,
}

/// A response, as far as it has come.
#[derive(Clone, Copy)]
pub struct Response<'a> {
    /// Its status. 101 is a success, and any other under 200 leaves the outcome in doubt.
    pub status: u16,
    /// Its headers.
    pub headers: &'a dyn Headers,
    /// All of its decoded body so far.
    pub body: &'a [u8],
    /// Whether more of the body may come.
    pub more: bool,
    /// For a 3xx, the URL that was asked, and the `Location` as the HTTP client resolves it.
    pub redirect: Option<(&'a str, &'a str)>,
}

/// What a driver does next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// The call's own step. A [`Step::Send`] begins an attempt, with the caller's request as it is.
    Step(Step),
    /// Send the caller's request to the redirect's target, or [decline](Exchange::decline).
    Follow {
        /// How the request differs from the caller's, after all of the attempt's hops.
        hop: Hop,
        /// What is left of the attempt's time.
        timeout: Duration,
    },
    /// Send the last request again, at once.
    Resend {
        /// How that request differs from the caller's.
        hop: Hop,
        /// What is left of the attempt's time.
        timeout: Duration,
    },
    /// Read one more piece of the body. Whatever comes of that, hand in the response again.
    Read {
        /// The longest to wait for it.
        wait: Duration,
    },
}

/// A [`Call`], with the rules of its attempts. Dropping it frees the call's place.
///
/// An event that comes when no attempt is in flight is ignored, and answered with the call's step.
#[derive(Debug)]
#[must_use = "an exchange sends nothing until it is polled"]
pub struct Exchange {
    call: Call,
    sending: Sending,
    attempt: Option<InFlight>,
}

#[derive(Debug, Default)]
struct InFlight {
    ends: Tick,
    /// All of the hops so far, as one.
    hop: Hop,
    hops: u32,
    /// The status and the result of a hop that the driver may still decline.
    offered: Option<(u16, Hop)>,
    declined: bool,
    resends: u32,
    /// A refusal was not proven, so that send may have run.
    in_doubt: bool,
    /// The client has followed a redirect that may come after work. A resend would repeat that.
    may_have_run: bool,
    reads_until: Option<Tick>,
}

impl InFlight {
    /// Never zero, which many clients take for no timeout.
    fn timeout(&self, now: Now) -> Duration {
        Duration::from_nanos(self.ends.saturating_sub(now.tick).max(MILLISECOND))
    }
}

impl Exchange {
    /// Starts a call for this request, which it [describes](CallOptions::describe).
    pub fn new(
        retrier: &Retrier,
        options: CallOptions,
        request: &Request<'_>,
        sending: Sending,
        now: Now,
    ) -> Self {
        Self::described(retrier, options.describe(retrier.policy(), request), sending, now)
    }

    /// Starts a call whose options already say all that is known of its request.
    pub fn described(retrier: &Retrier, options: CallOptions, sending: Sending, now: Now) -> Self {
        let options = if sending.one_shot_body { options.max_attempts(1) } else { options };
        Self { call: retrier.call(options, now), sending, attempt: None }
    }

    /// The call's step, at the start and after a wait. While a transfer is out, ask
    /// [`progress`](Self::progress) instead: a poll past the timeout takes it as timed out.
    pub fn poll(&mut self, now: Now) -> Next {
        Next::Step(self.step(now))
    }

    /// Hands in a response: at its head, and again after each [`Next::Read`].
    pub fn response(&mut self, response: Response<'_>, now: Now) -> Next {
        let Response { status, headers, body, redirect, .. } = response;
        self.take_offered_hop();
        if let Some(follow) = redirect.and_then(|(from, to)| self.offer_hop(status, from, to, now))
        {
            return follow;
        }
        match self.wait_to_decide(&response, now) {
            Some(wait) => Next::Read { wait },
            None => self.conclude(as_final(Reply::response(status, headers, body)), now),
        }
    }

    /// Says that the transfer brought no response, or none that counts.
    pub fn failure(&mut self, failure: Failure, now: Now) -> Next {
        let in_doubt = self.attempt.as_ref().is_some_and(|attempt| attempt.in_doubt);
        let failure = match failure {
            Failure::NotSent if in_doubt => Failure::Interrupted,
            _ => failure,
        };
        self.conclude(failure.into(), now)
    }

    /// Says that the server did not take the request: it refused the stream, or the stream lay
    /// above a GOAWAY's last id. Unless that is `proven`, only an idempotent request goes again.
    pub fn refused(&mut self, proven: bool, now: Now) -> Next {
        self.take_offered_hop();
        if let Some(attempt) = &mut self.attempt {
            attempt.in_doubt |= !proven;
            attempt.resends += 1;
            let is_safe =
                self.call.0.options.idempotent || !(attempt.in_doubt || attempt.may_have_run);
            let has_body = attempt.hop.as_get || !self.sending.one_shot_body;
            if is_safe && has_body && attempt.resends <= MAX_RESENDS && now.tick < attempt.ends {
                return Next::Resend { hop: attempt.hop, timeout: attempt.timeout(now) };
            }
        }
        self.failure(Failure::NotSent, now)
    }

    /// Says that the request's body last moved, or that the request was last queued inside the HTTP
    /// client, `at` this time. The attempt's timeout starts again from then, within the call's
    /// deadline. Returns the time that is left `now`; at zero, abort the transfer.
    ///
    /// It is enough to say so when the timer fires, and before the response.
    pub fn progress(&mut self, at: Now, now: Now) -> Duration {
        let Some(attempt) = &mut self.attempt else { return Duration::ZERO };
        let at = if at.tick < now.tick { at } else { now };
        attempt.ends = attempt.ends.max(at.tick.saturating_add(self.call.0.restart_timeout(at)));
        Duration::from_nanos(attempt.ends.saturating_sub(now.tick))
    }

    /// Turns down the [`Next::Follow`] that has just been given. Hand in the same response again,
    /// and it is the attempt's reply.
    pub fn decline(&mut self) {
        if let Some(attempt) = &mut self.attempt {
            attempt.declined |= attempt.offered.take().is_some();
        }
    }

    /// Says that the HTTP client has followed a redirect by itself, or may have. Pass 303 for a
    /// status that is not known, and empty text for URLs that are not.
    pub fn redirected(&mut self, status: u16, from: &str, to: &str) {
        self.take_offered_hop();
        let Some(attempt) = &mut self.attempt else { return };
        attempt.may_have_run |= may_follow_work(status);
        self.call.redirected(status);
        if redirect::leaves_origin(from, to) {
            self.call.0.left_origin();
        }
    }

    /// As [`Call::wake_with`].
    pub fn wake_with(&mut self, waker: &Waker) {
        self.call.wake_with(waker);
    }

    /// As [`Call::cancel`].
    pub fn cancel(&mut self, now: Now) {
        self.attempt = None;
        self.call.cancel(now);
    }

    /// The time until the call's deadline, for a driver that has a queue of its own before a poll.
    pub fn until_deadline(&self, now: Now) -> Duration {
        Duration::from_nanos(self.call.0.options.deadline.saturating_sub(now.tick))
    }

    /// The call, for its id, its charge and the like.
    pub fn call(&self) -> &Call {
        &self.call
    }

    pub(crate) fn step(&mut self, now: Now) -> Step {
        self.take_offered_hop();
        let step = self.call.poll(now);
        match step {
            Step::Send { timeout, .. } => {
                let ends = now.tick.saturating_add(nanos(timeout));
                self.attempt = Some(InFlight { ends, ..InFlight::default() });
            }
            Step::InFlight { .. } => {}
            _ => self.attempt = None,
        }
        step
    }

    /// Ends an attempt with this reply, as [`Call::handle_reply`] does. Poll for the next step.
    ///
    /// # Errors
    /// If that attempt is not in flight, or the status is under 200.
    pub fn handle_reply(
        &mut self,
        attempt: u32,
        reply: Reply<'_>,
        now: Now,
    ) -> Result<(), ReplyError> {
        self.take_offered_hop();
        self.call.handle_reply(attempt, reply, now)?;
        self.attempt = None;
        Ok(())
    }

    fn conclude(&mut self, reply: Reply<'_>, now: Now) -> Next {
        // This is refused only when nothing is in flight, and the step then says why.
        let _ = self.handle_reply(self.call.attempts(), reply, now);
        self.poll(now)
    }

    fn offer_hop(&mut self, status: u16, from: &str, to: &str, now: Now) -> Option<Next> {
        let (attempt, options) = (self.attempt.as_mut()?, &self.call.0.options);
        if self.sending.follow_none || attempt.declined {
            return None;
        }
        let only_reads = !options.is_write || attempt.hop.as_get;
        let next = redirect::rule(status, only_reads, options.idempotent, from, to, attempt.hops)?;
        let hop = attempt.hop.then(next);
        if self.sending.one_shot_body && !hop.as_get {
            return None;
        }
        attempt.offered = Some((status, hop));
        Some(Next::Follow { hop, timeout: attempt.timeout(now) })
    }

    /// Any event but a decline shows that the driver has followed the hop.
    fn take_offered_hop(&mut self) {
        let Some(attempt) = &mut self.attempt else { return };
        let Some((status, hop)) = attempt.offered.take() else { return };
        (attempt.hop, attempt.hops) = (hop, attempt.hops + 1);
        self.call.redirected(status);
        if hop.other_origin {
            self.call.0.left_origin();
        }
    }

    /// How long to wait for more of the body, if the decision needs it and there is time.
    fn wait_to_decide(&mut self, response: &Response<'_>, now: Now) -> Option<Duration> {
        let (attempt, call) = (self.attempt.as_mut()?, &self.call.0);
        let &Response { status, headers, body, more, .. } = response;
        let may_read = more && status >= 200;
        if !may_read || !call.policy().needs_body(call.options.routes, status, headers, body) {
            return None;
        }
        let latest = attempt.ends.min(now.tick + nanos(MAX_BODY_WAIT));
        let until = *attempt.reads_until.get_or_insert(latest);
        (now.tick < until).then(|| Duration::from_nanos(until - now.tick))
    }
}

/// An upgrade is the answer. Any other interim status leaves the outcome in doubt.
#[inline]
pub(crate) fn as_final(reply: Reply<'_>) -> Reply<'_> {
    match reply {
        Reply::Response { status: 101, .. } => Reply::status(200),
        Reply::Response { status: ..200, .. } => Failure::Interrupted.into(),
        reply => reply,
    }
}

/// Leaves out all that may hold secrets.
impl fmt::Debug for Response<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.status).finish_non_exhaustive()
    }
}
