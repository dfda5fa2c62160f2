//! What holds however calls are polled, woken, dropped and cancelled.

use quickcheck::{Arbitrary, Gen, QuickCheck};
use redial::{CallOptions, Failure, Reply, Step, WaitReason};

use crate::world::{Habit, World};
use crate::{first_step, ms, retrier};

const WINDOW: (usize, u64) = (3, 1_000);
/// One each 500 ms, and five at once.
const BUCKET: (usize, u64) = (5, 500);
const CAP: usize = 2;
const POLICY: &str = r#"{
    "extends": "http", "max_attempts": 6, "attempt_timeout_ms": 4000, "max_wait_ms": 5000, "probe_ms": 8000,
    "backoff": {"initial_ms": 100}, "retry_budget": {"retries": 8, "refill_ms": 2000}, "max_in_flight": 2,
    "outage": {"hold_ms": 6000}, "learn": {"forget_ms": 20000},
    "rate_limit": [{"requests": 3, "per_ms": 1000, "margin": 0}, {"requests": 2, "per_ms": 1000, "burst": 5, "margin": 0}]
}"#;

#[derive(Clone, Copy, Debug)]
enum Move {
    Start {
        priority: i8,
        scope: u8,
        deadline: Option<u16>,
        habit: Habit,
    },
    Poll(usize),
    /// To a call that is in flight. `status` 0 is a failure.
    Reply {
        call: usize,
        status: u16,
        hint: u64,
    },
    Cancel(usize),
    Drop(usize),
    Lift,
    Pass(u64),
}

impl Arbitrary for Move {
    fn arbitrary(g: &mut Gen) -> Self {
        let call = u8::arbitrary(g).into();
        match u32::arbitrary(g) % 20 {
            0..5 => Self::Start {
                priority: i8::arbitrary(g) % 2,
                scope: u8::arbitrary(g) % 3,
                deadline: Option::arbitrary(g).filter(|_| bool::arbitrary(g)),
                habit: *g
                    .choose(&[Habit::Wakeable, Habit::Wakeable, Habit::Sleeper, Habit::Unpolled])
                    .unwrap(),
            },
            5..7 => Self::Poll(call),
            7..13 => Self::Reply {
                call,
                status: *g.choose(&[0, 200, 200, 400, 429, 429, 500, 503, 503]).unwrap(),
                hint: *g.choose(&[0, 0, 1, 300, 300, 900, 2_500, 5_000, 1 << 40]).unwrap(),
            },
            13 => *g
                .choose(&[Self::Cancel(call), Self::Drop(call), Self::Drop(call), Self::Lift])
                .unwrap(),
            _ => Self::Pass(*g.choose(&[1, 99, 100, 333, 500, 999, 1_000, 1_001, 5_000]).unwrap()),
        }
    }
}

fn check(property: fn(Vec<Move>)) {
    QuickCheck::new().rng(Gen::from_size_and_seed(250, 1)).tests(200).quickcheck(property);
}

/// Makes the moves, and shows `inspect` each instant. No retry may undercut its hint.
fn play(moves: &[Move], mut inspect: impl FnMut(&World)) -> World {
    let mut world = World::new(retrier(POLICY), None);
    let mut hints = Vec::new();
    for &next in moves {
        let count = world.callers.len();
        let mut until = world.ms();
        match next {
            Move::Start { priority, scope, deadline, habit } => {
                let options =
                    CallOptions::new().idempotent(true).priority(priority.into()).scope([scope]);
                world.start(deadline.map_or(options, |it| options.deadline(ms(it.into()))), habit);
            }
            Move::Pass(time) => until += time,
            Move::Lift => world.retrier.lift_pause(),
            _ if count == 0 => {}
            Move::Poll(index) => world.poll(index % count),
            Move::Cancel(index) => world.cancel(index % count),
            Move::Drop(index) => world.drop_call(index % count),
            Move::Reply { call, status, hint } => {
                let flying: Vec<_> = (0..count).filter(|&it| world.callers[it].in_flight).collect();
                let index = flying.get(call % flying.len().max(1)).copied().unwrap_or(call % count);
                let headers = [("retry-after-ms", hint.to_string())];
                let response = Reply::response(status, &headers, b"");
                let sends = world.callers[index].sends.len();
                if world.answer(index, if status == 0 { Failure::NotSent.into() } else { response })
                    && status > 0
                {
                    hints.push((index, sends, world.ms() + hint));
                }
            }
        }
        world.run_until(until, &mut inspect);
    }
    for (index, sends, not_before) in hints {
        let caller = &world.callers[index];
        assert!(
            caller.sends.len() <= 6 && caller.sends.get(sends).is_none_or(|&at| at >= not_before)
        );
    }
    world
}

/// The attempts whose timeout has not run out.
fn in_flight(world: &World) -> usize {
    let callers = world.callers.iter().filter(|caller| caller.in_flight);
    callers.filter(|caller| Some(world.nanos) < caller.due).count()
}

/// Whether the last of these sends fits the window and the bucket, to within a millisecond.
fn fits(sends: &[u64]) -> bool {
    let span = |count: usize| sends[sends.len() - 1] - sends[sends.len() - count];
    (sends.len() <= WINDOW.0 || span(WINDOW.0 + 1) >= WINDOW.1)
        && (BUCKET.0..=sends.len()).all(|count| span(count) >= (count - BUCKET.0) as u64 * BUCKET.1)
}

#[test]
fn no_limit_is_exceeded() {
    check(|moves| {
        let sends = play(&moves, |world| assert!(in_flight(world) <= CAP)).sends();
        assert!((1..=sends.len()).all(|count| fits(&sends[..count])), "{sends:?}");
    });
}

#[test]
fn no_wake_is_lost() {
    check(|mut moves| {
        // Only the policy's limits hold these calls, and every call comes when it is called.
        for next in &mut moves {
            match next {
                Move::Start { habit, .. } => *habit = Habit::Wakeable,
                Move::Reply { status, .. } => *status = 200,
                _ => {}
            }
        }
        play(&moves, |world| {
            let waits = |it| matches!(it, Some(WaitReason::RateLimit | WaitReason::Concurrency));
            let slots = world.retrier.usage(world.now()).in_flight;
            let has_room = slots < CAP && fits(&[world.sends(), vec![world.ms()]].concat());
            assert!(!has_room || !world.callers.iter().any(|caller| waits(caller.waits_for)));
        });
    });
}

#[test]
fn no_slot_leaks_and_no_idle_key_stays_blocked() {
    check(|moves| {
        let mut world = play(&moves, |_| {});
        // Those in flight are forgotten, and the others dropped.
        for index in 0..world.callers.len() {
            world.callers[index].habit = Habit::Unpolled;
            if !world.callers[index].in_flight {
                world.drop_call(index);
            }
        }
        world.run(world.ms() + 21_000);
        let usage = world.retrier.usage(world.now());
        assert_eq!((usage.in_flight, usage.waiting), (0, 0));
        assert!(matches!(first_step(&world.retrier, world.now()), Step::Send { .. }));
    });
}

#[test]
fn once_the_server_is_well_every_call_that_is_polled_ends_and_new_ones_finish() {
    check(|moves| {
        let mut world = play(&moves, |_| {});
        world.work_ms = Some(50);
        world.retrier.lift_pause();
        let habits = [Habit::Wakeable, Habit::Sleeper];
        let new: Vec<_> = (0..6)
            .map(|n| {
                world.start(
                    CallOptions::new().scope([n % 3]).priority(-1),
                    habits[usize::from(n % 2)],
                )
            })
            .collect();
        world.run(world.ms() + 600_000);
        let mut polled =
            world.callers.iter().filter(|it| it.call.is_some() && it.habit != Habit::Unpolled);
        assert!(polled.all(|caller| caller.end.is_some()));
        assert!(new.iter().all(|&index| world.callers[index].end == Some(Step::Done)));
    });
}
