//! What holds however calls are driven, and whatever bytes come back.

use quickcheck::{Arbitrary, Gen, QuickCheck, Testable};
use redial::{
    Call, CallOptions, Decision, Failure, Now, Policy, Reply, Retrier, Situation, Step, decide,
};

use crate::{NOON, at, first_step, ms, retrier};

const REQUESTS: usize = 3;
const SPAN: u64 = 1_000;
const POLICY: &str = r#"{
    "max_attempts": 6, "attempt_timeout_ms": 4000, "min_attempt_ms": 10, "max_wait_ms": 5000, "probe_ms": 8000,
    "backoff": {"initial_ms": 100}, "rate_limit": {"requests": 3, "per_ms": 1000, "margin": 0},
    "retry_budget": {"retries": 8, "refill_ms": 2000}, "breaker": {"failures": 4, "open_ms": 1500}
}"#;

fn check(property: impl Testable) {
    QuickCheck::new().rng(Gen::from_size_and_seed(300, 1)).tests(400).quickcheck(property);
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Start {
        idempotent: bool,
        deadline: Option<u16>,
    },
    Poll(usize),
    /// To the attempt in flight, or to the one before it. `status` 0 is a failure.
    Reply {
        call: usize,
        stale: bool,
        status: u16,
        hint: u64,
    },
    Cancel(usize),
    Drop(usize),
    /// The call is never polled again, nor dropped.
    Forget(usize),
    Jump(i64),
}

impl Arbitrary for Move {
    fn arbitrary(g: &mut Gen) -> Self {
        let call = u8::arbitrary(g).into();
        match u32::arbitrary(g) % 20 {
            0..3 => Self::Start { idempotent: bool::arbitrary(g), deadline: Option::arbitrary(g) },
            3..10 => Self::Poll(call),
            10..14 => Self::Reply {
                call,
                stale: u32::arbitrary(g) % 8 == 1,
                status: *g.choose(&[0, 200, 200, 400, 429, 500, 503, 503, 529]).unwrap(),
                hint: *g.choose(&[0, 1, 300, 300, 900, 2_500, 5_000, u64::MAX]).unwrap(),
            },
            14 => *g.choose(&[Self::Cancel(call), Self::Drop(call), Self::Forget(call)]).unwrap(),
            _ => Self::Jump(
                *g.choose(&[-2_000, -1, 1, 99, 333, 500, 999, 1_000, 1_001, 9_000]).unwrap(),
            ),
        }
    }
}

struct Watched {
    call: Call,
    in_flight: bool,
    not_before: u64,
    ended: Option<Step>,
}

/// Drives calls, and checks each step against what it knows from outside.
struct World {
    retrier: Retrier,
    calls: Vec<Watched>,
    forgotten: Vec<Call>,
    reading: u64,
    /// The latest reading. Time stands still there when the clock goes back.
    time: u64,
    sends: Vec<u64>,
}

impl World {
    fn after(moves: &[Move]) -> Self {
        let (calls, forgotten, sends) = Default::default();
        let mut world =
            Self { retrier: retrier(POLICY), calls, forgotten, reading: 0, time: 0, sends };
        moves.iter().for_each(|&next| world.make(next));
        world
    }

    fn make(&mut self, next: Move) {
        let (now, count) = (at(self.reading), self.calls.len());
        match next {
            Move::Jump(by) => {
                self.reading = self.reading.saturating_add_signed(by);
                self.time = self.time.max(self.reading);
                // Shows the key each reading, so that its time is `self.time`.
                self.retrier.usage(at(self.reading));
            }
            Move::Start { idempotent, deadline } => {
                let options = CallOptions::new().idempotent(idempotent);
                let options =
                    deadline.map_or(options, |deadline| options.deadline(ms(deadline.into())));
                let call = self.retrier.call(options, now);
                self.calls.push(Watched { call, in_flight: false, not_before: 0, ended: None });
            }
            _ if count == 0 => {}
            Move::Poll(index) => self.poll(index % count),
            Move::Cancel(index) => {
                self.calls[index % count].call.cancel(now);
                self.calls[index % count].in_flight = false;
            }
            Move::Drop(index) => drop(self.calls.remove(index % count)),
            Move::Forget(index) => self.forgotten.push(self.calls.remove(index % count).call),
            Move::Reply { call, stale, status, hint } => {
                let watched = &mut self.calls[call % count];
                let headers = [("retry-after-ms", hint.to_string())];
                let reply = if status == 0 {
                    Failure::NotSent.into()
                } else {
                    Reply::response(status, &headers, b"")
                };
                let attempt = watched.call.attempts().wrapping_sub(stale.into());
                let accepted = watched.call.handle_reply(attempt, reply, now).is_ok();
                assert_eq!(accepted, watched.in_flight && !stale);
                if accepted {
                    watched.in_flight = false;
                    watched.not_before =
                        if status == 0 { 0 } else { self.time.saturating_add(hint) };
                }
            }
        }
    }

    fn poll(&mut self, index: usize) {
        let paused = self.retrier.usage(at(self.reading)).paused_for;
        let watched = &mut self.calls[index];
        let step = watched.call.poll(at(self.reading));
        assert!(
            watched.ended.as_ref().is_none_or(|ended| *ended == step),
            "an ended call changed its answer"
        );
        watched.in_flight = matches!(step, Step::Send { .. } | Step::InFlight { .. });
        match step {
            Step::Send { attempt, timeout, .. } => {
                assert!(self.time >= watched.not_before, "a retry undercut its hint");
                assert!(
                    paused.is_none_or(|left| left > ms(5_000)),
                    "a short pause was not waited out"
                );
                assert!(attempt <= 6 && !timeout.is_zero());
                self.sends.push(self.time);
            }
            Step::Wait { delay, .. } | Step::InFlight { delay, .. } => {
                assert!(!delay.is_zero(), "a loop would spin")
            }
            Step::Done | Step::Stop(_) => watched.ended = Some(step),
        }
    }
}

#[test]
fn no_span_holds_more_sends_than_the_limit() {
    fn property(moves: Vec<Move>) -> bool {
        World::after(&moves)
            .sends
            .windows(REQUESTS + 1)
            .all(|sends| sends[REQUESTS] - sends[0] >= SPAN)
    }
    check(property as fn(_) -> _);
}

#[test]
fn no_idle_key_stays_blocked() {
    fn property(moves: Vec<Move>) -> bool {
        let world = World::after(&moves);
        // Past the probe; then past a pause that had by then become short enough to wait out.
        [8_000, 14_000].iter().any(|idle| {
            matches!(first_step(&world.retrier, at(world.time + idle)), Step::Send { .. })
        })
    }
    check(property as fn(_) -> _);
}

#[test]
fn every_call_that_is_polled_ends_and_leaves_the_queue() {
    fn property(moves: Vec<Move>) -> bool {
        let mut world = World::after(&moves);
        world.forgotten.clear();
        for _ in 0..600 {
            world.make(Move::Jump(1_000));
            world.calls.retain(|watched| watched.ended.is_none());
            (0..world.calls.len()).for_each(|index| world.poll(index));
        }
        world.calls.is_empty() && world.retrier.usage(at(world.time)).waiting == 0
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(300, 1))
        .tests(100)
        .quickcheck(property as fn(_) -> _);
}

#[test]
fn any_clock_readings_end_a_call_within_its_attempts() {
    fn property(readings: Vec<(u64, i64, u64)>, deadline: u64) -> bool {
        let retrier = retrier(r#"{"quota": {"enforce": true}, "max_wait_ms": 1e12}"#);
        let mut call = retrier.call(CallOptions::new().deadline(ms(deadline)), at(0));
        for (monotonic, unix, hint) in readings {
            let now = Now::from_nanos(monotonic, unix);
            if let Step::Send { attempt, .. } = call.poll(now) {
                let headers = [("Retry-After", hint.to_string())];
                call.handle_reply(attempt, Reply::response(429, &headers, b""), now).unwrap();
            }
            Retrier::restore(Policy::default(), 1, retrier.save(now), Now::from_nanos(hint, !unix))
                .unwrap()
                .usage(now);
        }
        call.attempts() <= 3
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(12, 1))
        .tests(200)
        .quickcheck(property as fn(_, _) -> _);
}

/// Bytes that often look like a hint or a body, which uniform ones never do.
#[derive(Clone, Debug)]
struct Noise(Vec<u8>);

impl Arbitrary for Noise {
    fn arbitrary(g: &mut Gen) -> Self {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ":",
            ",",
            "\"",
            "\\u",
            " ",
            "-",
            ".",
            "0",
            "7",
            "99999999999",
            "1773576020",
            "e",
            "s",
            "ms",
            "{\"_tag\":",
            "\"\\u001b\\n\"",
            "\"retryAfterSeconds\":",
            "{\"error\":{\"code\":",
            "false",
            "\u{feff}",
            "Sun, 15 Mar 2026 12:00:20 GMT",
            "2026-03-15T12:00:20Z",
        ];
        let piece = |g: &mut Gen| match u32::arbitrary(g) % 12 {
            5 => vec![u8::arbitrary(g)],
            _ => g.choose(&pieces).unwrap().as_bytes().to_vec(),
        };
        Self((0..u8::arbitrary(g) % 8).flat_map(|_| piece(g)).collect())
    }
}

#[test]
fn any_bytes_give_a_printable_decision_that_keeps_a_valid_hint() {
    fn property(values: (Noise, Noise, Noise), body: Noise, unix: Option<i64>) -> bool {
        static POLICIES: std::sync::LazyLock<Vec<Policy>> = std::sync::LazyLock::new(|| {
            Policy::builtin_names().map(|name| Policy::builtin(name).unwrap()).collect()
        });
        let (Noise(hint), Noise(date), Noise(reset)) = values;
        let headers: [(&str, &[u8]); 8] = [
            ("retry-after", &hint),
            ("retry-after", b"3"),
            ("retry-after-ms", &reset),
            ("date", &date),
            ("x-ratelimit-remaining", b"0"),
            ("x-ratelimit-reset", &reset),
            ("x-ratelimit-remaining-tokens", b"0"),
            ("x-ratelimit-reset-tokens", &hint),
        ];
        let situation = Situation::new(1, Now::from_nanos(0, unix.unwrap_or(NOON)), 1);
        POLICIES.iter().all(|policy| {
            let (wait, text) = match decide(
                policy,
                Reply::response(429, &headers, &body.0),
                &situation,
            )
            .unwrap()
            {
                Decision::Retry(retry) => (Some(retry.delay()), retry.to_string()),
                Decision::Stop(stop) => (stop.retry_in(), stop.to_string()),
                Decision::Done => return false,
            };
            wait >= Some(ms(3_000)) && !text.contains(char::is_control)
        })
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(30, 1))
        .tests(5_000)
        .quickcheck(property as fn(_, _, _) -> _);
}
