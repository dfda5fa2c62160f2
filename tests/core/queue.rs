//! The queue's order, its waking, and the limits that go through it.

use redial::{CallOptions, Policy, Reply, Retrier, Step, StopReason, WaitReason};

use crate::world::{Habit, World};
use crate::{at, delay, ms, retrier, stop};

const ONE_A_SECOND: &str =
    r#"{"extends": "http", "rate_limit": {"requests": 1, "per_ms": 1000, "margin": 0}}"#;
const HOURLY: &str =
    r#"{"extends": "http", "rate_limit": {"requests": 5, "per_ms": 3600000, "margin": 0}}"#;
const ONE_AT_ONCE: &str = r#"{"extends": "http", "max_in_flight": 1}"#;
const TOKENS: &str =
    r#"{"extends": "http", "rate_limit": {"cost": 1000, "per_ms": 1000, "margin": 0}}"#;

fn crowd(policy: &str, calls: usize, habit: Habit) -> World {
    let mut world = World::new(retrier(policy), Some(500));
    (0..calls).for_each(|_| _ = world.start(CallOptions::new(), habit));
    world
}

#[test]
fn a_waiting_call_costs_a_few_polls_and_one_event_however_long_the_queue() {
    let bucket =
        r#"{"extends": "http", "rate_limit": {"requests": 100, "per_ms": 1000, "burst": 10}}"#;
    let cap = r#"{"extends": "http", "max_in_flight": 10}"#;
    for (policy, calls) in [("{}", 100_000), (ONE_A_SECOND, 5_000), (bucket, 5_000), (cap, 5_000)] {
        let mut world = crowd(policy, calls, Habit::Wakeable);
        world.run(200_000_000);
        assert!(world.callers.iter().all(|it| it.end == Some(Step::Done) && it.events.len() <= 1));
        let most = world.callers.iter().map(|caller| caller.polls).max();
        assert!(most <= Some(5), "{most:?} polls under {policy}");
    }
}

#[test]
fn a_loop_that_only_sleeps_finishes_near_the_ideal_time() {
    let cap = r#"{"extends": "http", "max_in_flight": 10}"#;
    for (policy, ideal, slack) in
        [("{}", 969_600, 0), (ONE_A_SECOND, 999_000, 0), (cap, 49_500, 25_000)]
    {
        let mut world = crowd(policy, 1_000, Habit::Sleeper);
        world.run(2_000_000);
        let last = *world.sends().last().unwrap();
        let done = world.callers.iter().filter(|caller| caller.end == Some(Step::Done)).count();
        assert_eq!(done, 1_000, "by {last} ms under {policy}");
        assert!((ideal..=ideal + slack).contains(&last), "{last} ms under {policy}");
    }
}

#[test]
fn calls_that_nobody_polls_idle_a_slot_for_a_grace_at_most() {
    for (policy, free_at) in [(ONE_A_SECOND, 1_000), (ONE_AT_ONCE, 30_000)] {
        for (unpolled, habit) in
            [(1, Habit::Wakeable), (500, Habit::Wakeable), (500, Habit::Sleeper)]
        {
            let mut world = World::new(retrier(policy), Some(30_000));
            world.start(CallOptions::new(), Habit::Wakeable);
            (0..unpolled).for_each(|_| _ = world.start(CallOptions::new(), Habit::Unpolled));
            world.run(free_at - 900);
            let live = world.start(CallOptions::new(), habit);
            world.run(free_at + 200);
            assert_eq!(
                world.callers[live].sends.len(),
                1,
                "{unpolled} ahead of a {habit:?} under {policy}"
            );
        }
    }
}

#[test]
fn a_lifted_pause_or_a_raised_limit_wakes_the_calls_in_their_order() {
    let mut world = World::new(retrier(ONE_AT_ONCE), Some(500));
    let refused = world.start(CallOptions::new().max_attempts(1), Habit::Wakeable);
    world.answer(refused, Reply::response(429, &[("Retry-After", "100")], b""));
    let calls = [0, 5, -1].map(|it| world.start(CallOptions::new().priority(it), Habit::Wakeable));
    world.run(1_000);
    world.retrier.lift_pause();
    world.run(10_000);
    assert_eq!(calls.map(|index| world.callers[index].sends[0]), [1_500, 1_000, 2_000]);

    let mut world = crowd(HOURLY, 8, Habit::Wakeable);
    world.run(1_000);
    world.retrier.set_limits(&Policy::from_json(HOURLY.replace('5', "7")).unwrap(), world.now());
    world.run(10_000);
    assert_eq!(world.sends(), [0, 0, 0, 0, 0, 1_000, 1_000]);
    assert!(world.callers[7].sends.is_empty());
}

#[test]
fn calls_that_stop_in_a_long_queue_no_longer_count_in_the_wait_behind_them() {
    let expected_wait = |stopping: usize| {
        let mut world = crowd(ONE_AT_ONCE, 1, Habit::Wakeable);
        for _ in 0..stopping {
            world.start(CallOptions::new().deadline(ms(400)), Habit::Wakeable);
        }
        let calls = [(); 100].map(|()| world.start(CallOptions::new(), Habit::Wakeable));
        world.nanos = 400_000_000;
        (1..=stopping).for_each(|index| world.poll(index));
        match world.callers[calls[50]].call.as_mut().unwrap().poll(at(400)) {
            Step::Wait { expected, .. } => expected,
            step => panic!("{step:?}"),
        }
    };
    assert_eq!(expected_wait(2), expected_wait(0));
}

#[test]
fn a_low_priority_is_not_starved() {
    let mut world = crowd(ONE_A_SECOND, 1, Habit::Wakeable);
    let low = world.start(CallOptions::new().priority(-1).scope("other"), Habit::Wakeable);
    for half_second in 0..60 {
        world.start(CallOptions::new().priority(1), Habit::Wakeable);
        world.run(half_second * 500);
    }
    assert!(matches!(world.callers[low].sends[..], [10_000..=20_000]));
}

#[test]
fn a_held_scope_blocks_no_call_behind_it() {
    let mut world = World::new(retrier(ONE_A_SECOND), None);
    let held = CallOptions::new().scope("a").priority(1);
    world.start(held, Habit::Wakeable);
    world.answer(0, Reply::response(429, &[("Retry-After", "100")], b""));
    (0..50).for_each(|_| _ = world.start(held, Habit::Wakeable));
    (0..3).for_each(|_| _ = world.start(CallOptions::new().scope("b"), Habit::Wakeable));
    world.run(50_000);
    assert_eq!(world.sends(), [0, 1_000, 2_000, 3_000]);
    assert_eq!(world.callers[1].waits_for, Some(WaitReason::Pause));
}

#[test]
fn a_costly_call_keeps_its_turn_and_one_that_can_never_fit_stops() {
    let mut world = World::new(retrier(TOKENS), Some(10));
    let calls =
        [600, 900, 100].map(|cost| world.start(CallOptions::new().cost(cost), Habit::Wakeable));
    world.run(5_000);
    assert_eq!(calls.map(|index| world.callers[index].sends[0]), [0, 1_000, 1_000]);

    let stop =
        stop(world.retrier.call(CallOptions::new().cost(1_001), world.now()).poll(world.now()));
    assert_eq!(
        (stop.reason(), stop.held_by()),
        (StopReason::Rejected, Some(WaitReason::RateLimit))
    );
    assert_eq!(
        stop.to_string(),
        "the request costs more than the policy's rate limit ever allows; make it smaller"
    );
}

#[test]
fn a_corrected_cost_frees_or_takes_the_difference() {
    let bucket = TOKENS.replace("\"margin\"", "\"burst\": 1000, \"margin\"");
    for (policy, actual, sent) in
        [(TOKENS, 100, 10), (TOKENS, 900, 1_000), (&bucket, 100, 10), (&bucket, 1_300, 1_100)]
    {
        let mut world = World::new(retrier(policy), Some(10));
        for cost in [900, 800] {
            world.start(CallOptions::new().cost(cost).key("tenant"), Habit::Wakeable);
        }
        world.run(10);
        let charge = world.callers[0].call.as_ref().unwrap().charge().unwrap();
        world.retrier.correct_cost(charge, actual, world.now());
        world.run(5_000);
        assert_eq!(world.callers[1].sends, [sent], "{actual} under {policy}");
    }
}

#[test]
fn a_body_holds_a_slot_only_while_it_is_read() {
    let mut world = crowd(ONE_AT_ONCE, 1, Habit::Wakeable);
    world.run(1_000);
    let mut slot = world.callers[0].call.as_ref().unwrap().body_slot().unwrap();
    assert_eq!(world.retrier.usage(world.now()).in_flight, 0);
    slot.reading(true, world.now());
    world.start(CallOptions::new(), Habit::Wakeable);
    world.run(9_000);
    slot.reading(false, world.now());
    world.run(10_000);
    slot.reading(true, world.now());
    world.start(CallOptions::new(), Habit::Wakeable);
    world.run(11_000);
    drop(slot);
    world.run(12_000);
    assert_eq!(world.sends(), [0, 9_100, 11_000]);
}

#[test]
fn a_stop_names_the_limit_that_held_it() {
    let retrier = retrier(HOURLY);
    let _sent = [(); 5].map(|()| crate::in_flight(&retrier, at(0)));
    let stop = stop(retrier.call(CallOptions::new().deadline(ms(60_000)), at(0)).poll(at(0)));
    assert_eq!(
        stop.to_string(),
        "the deadline leaves no time for an attempt (it was never sent: the policy's rate limit held it); try again in 1h"
    );
}

#[test]
fn an_idle_labelled_key_is_dropped_but_not_while_it_holds_something() {
    let retrier = Retrier::new(Policy::from_json(ONE_A_SECOND).unwrap(), 1);
    let mut ids = Vec::new();
    for (label, status) in [("well", 200), ("paused", 429)] {
        let mut call = retrier.call(CallOptions::new().key(label), at(0));
        call.poll(at(0));
        call.handle_reply(1, Reply::response(status, &[("Retry-After", "100")], b""), at(0))
            .unwrap();
        ids.push(call.id());
    }
    assert_ne!(ids[0], ids[1]);
    let saved = retrier.save(at(500));
    assert!(!saved.contains("paused"), "a label was stored");
    assert_eq!([500, 61_000, 122_000].map(|time| retrier.usage(at(time)).keys), [2, 1, 0]);

    let restored = Retrier::restore(retrier.policy().clone(), 1, saved, at(500)).unwrap();
    assert_eq!(restored.key("paused").usage(at(500)).paused_for, Some(ms(99_500)));
    assert_eq!(
        delay(restored.call(CallOptions::new().key("well"), at(500)).poll(at(500))),
        ms(500)
    );
}

#[test]
fn time_in_the_queue_can_be_bounded_without_cutting_a_slow_answer() {
    for (policy, bound, ends) in
        [(ONE_AT_ONCE, 0, 0), (ONE_AT_ONCE, 3_000, 3_000), (HOURLY, 3_000, 0)]
    {
        let mut world = World::new(retrier(policy), Some(50_000));
        let options = CallOptions::new().max_queue(ms(bound));
        let last = (0..6).map(|_| world.start(options, Habit::Wakeable)).last().unwrap();
        world.run(ends.max(1) - 1);
        assert_eq!(world.callers[last].end.is_none(), ends > 0);
        world.run(ends);
        let stop = stop(world.callers[last].end.clone().unwrap());
        assert_eq!((stop.reason(), stop.attempts()), (StopReason::WaitTooLong, 0));
        assert!(stop.held_by().is_some());
        world.run(60_000);
        assert_eq!(world.callers[0].end, Some(Step::Done));
    }
}
