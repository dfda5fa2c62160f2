//! What a key learns, shows and forgets. `tests/crowds` judges how well it learns.

use redial::{CallOptions, Failure, Policy, Reply, Retrier, Step, StopReason, WaitReason};

use crate::world::{Habit, World};
use crate::{ms, retrier, stop};

const HTTP: &str = r#"{"extends": "http"}"#;

/// 100 calls at once, of which the server takes 20 in its 10 seconds.
fn refused_wave(policy: &str) -> World {
    let mut world = World::new(retrier(policy), None);
    (0..100).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    for index in 0..100 {
        let status = if index < 20 { 200 } else { 429 };
        world.answer(index, Reply::response(status, &[("Retry-After", "10")], b""));
    }
    world.work_ms = Some(50);
    world.run(15_000);
    world
}

#[test]
fn a_refused_wave_teaches_a_pace_unless_learning_is_off() {
    let world = refused_wave(HTTP);
    let usage = world.retrier.usage(world.now());
    assert!(usage.learned_rate.is_some_and(|rate| (1.8..2.0).contains(&rate)), "{usage:?}");
    assert_eq!((usage.held_by, usage.sends), (Some(WaitReason::Learned), 110));

    let world = refused_wave(r#"{"extends": "http", "learn": null}"#);
    let usage = world.retrier.usage(world.now());
    assert_eq!((usage.learned_rate, usage.sends), (None, 180));
}

#[test]
fn a_pace_grows_only_while_it_binds_and_ages_out() {
    let mut world = refused_wave(HTTP);
    world.run(100_000);
    let rate = |world: &World| world.retrier.usage(world.now()).learned_rate;
    let grown = rate(&world);
    assert!(grown > Some(4.0));
    for _ in 0..100 {
        world.start(CallOptions::new(), Habit::Wakeable);
        world.run(world.ms() + 5_000);
    }
    assert_eq!(rate(&world), grown);
    world.run(700_000);
    assert_eq!(rate(&world), None);
}

#[test]
fn saved_state_carries_a_pace_until_it_ages_out() {
    let world = refused_wave(HTTP);
    let (saved, rate) =
        (world.retrier.save(world.now()), world.retrier.usage(world.now()).learned_rate);
    for (later, expected) in [(60_000, rate), (700_000, None)] {
        let now = world.now() + ms(later);
        let restored = Retrier::restore(Policy::http(), 1, &saved, now).unwrap();
        let found = restored.usage(now).learned_rate;
        assert_eq!(found.map(|rate| rate as f32), expected.map(|rate| rate as f32));
    }
}

/// Gives each send this reply, until `ms`.
fn refuse_all(world: &mut World, reply: Reply<'_>, until: u64) {
    while world.ms() < until {
        for index in 0..world.callers.len() {
            world.answer(index, reply);
        }
        world.run(world.ms() + 100);
    }
}

#[test]
fn a_key_that_refuses_for_ever_holds_no_call_for_ever() {
    for hint in ["", "1"] {
        let mut world = World::new(retrier(HTTP), None);
        (0..100).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
        refuse_all(&mut world, Reply::response(429, &[("Retry-After", hint)], b""), 1_200_000);
        assert!(world.callers.iter().all(|caller| caller.end.is_some()));
        assert!(world.sends().len() < 140);
    }
}

#[test]
fn an_outage_holds_a_call_no_longer_than_its_hold_or_its_deadline() {
    let mut world = World::new(retrier(HTTP), None);
    (0..5).for_each(|_| _ = world.start(CallOptions::new().max_attempts(1), Habit::Wakeable));
    refuse_all(&mut world, Failure::NotSent.into(), 100);
    // These are the probes, since they have most attempts to spare.
    (0..50).for_each(|_| _ = world.start(CallOptions::new().max_attempts(9), Habit::Wakeable));
    let patient = world.start(CallOptions::new(), Habit::Wakeable);
    let hurried = world.start(CallOptions::new().deadline(ms(10_000)), Habit::Sleeper);
    refuse_all(&mut world, Failure::NotSent.into(), 20_000);
    let usage = world.retrier.usage(world.now());
    assert_eq!((usage.outage_for, usage.held_by), (Some(ms(20_000)), Some(WaitReason::Outage)));
    assert!(usage.sends < 25 && usage.tokens == Some(100.0), "{usage:?}");

    refuse_all(&mut world, Failure::NotSent.into(), 31_000);
    assert_eq!(world.callers[patient].sends[0], 30_100);
    let stop = stop(world.callers[hurried].end.clone().unwrap());
    assert_eq!((stop.reason(), stop.attempts()), (StopReason::Deadline, 0));
    assert!(stop.to_string().contains("it was never sent: an outage held it"), "{stop}");
}

#[test]
fn without_outage_or_with_a_breaker_no_call_is_held() {
    for part in [r#""outage": null"#, r#""breaker": {"failures": 100, "open_ms": 1000}"#] {
        let mut world = World::new(retrier(&format!(r#"{{"extends": "http", {part}}}"#)), None);
        (0..10).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
        refuse_all(&mut world, Failure::NotSent.into(), 3_000);
        assert!(world.callers.iter().all(|it| it.sends.len() == 3 && it.end != Some(Step::Done)));
    }
}

#[test]
fn a_lifted_pause_takes_the_learned_pace_with_it() {
    let world = refused_wave(HTTP);
    world.retrier.lift_pause();
    assert_eq!(world.retrier.usage(world.now()).learned_rate, None);
}

#[test]
fn refused_probes_are_spaced_by_the_pause_and_not_by_a_pace() {
    let mut world = World::new(retrier(HTTP), None);
    (0..50).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    world.answer(0, Reply::response(200, &[("Server", "")], b""));
    refuse_all(&mut world, Reply::response(429, &[("Retry-After", "1")], b""), 200_000);
    let mut sends = world.sends();
    sends.sort_unstable();
    assert!(sends.windows(2).all(|pair| pair[1] - pair[0] < 33_000), "{sends:?}");
}

/// Gives a call's send a success, with so much `left` of 40 in 2 s.
fn advertise(world: &mut World, index: usize, left: &str) {
    let headers =
        [("RateLimit-Limit", "40"), ("RateLimit-Remaining", left), ("RateLimit-Reset", "2")];
    world.answer(index, Reply::response(200, &headers, b""));
    world.run(world.ms() + 1);
}

#[test]
fn a_send_that_overtook_others_is_not_taken_for_a_new_window() {
    let mut world = World::new(retrier(HTTP), None);
    world.start(CallOptions::new(), Habit::Wakeable);
    advertise(&mut world, 0, "39");
    (0..100).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    assert_eq!(world.sends().len(), 40);
    advertise(&mut world, 39, "38");
    assert_eq!(world.sends().len(), 40);
}

#[test]
fn one_routes_spent_limit_soon_stops_holding_routes_that_never_speak_of_it() {
    let mut world = World::new(retrier(HTTP), None);
    for index in 0..20 {
        world.start(CallOptions::new(), Habit::Wakeable);
        world.answer(index, Reply::response(200, &[("Server", "")], b""));
    }
    let spent = world.start(CallOptions::new(), Habit::Wakeable);
    advertise(&mut world, spent, "0");
    (0..100).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    assert_eq!(world.sends().len(), 121);
}

#[test]
fn a_costly_call_allows_for_a_rounded_count_even_with_no_other_in_flight() {
    let mut world = World::new(retrier(r#"{"extends": "anthropic"}"#), None);
    world.start(CallOptions::new().cost(100), Habit::Wakeable);
    let headers = [
        ("anthropic-ratelimit-input-tokens-limit", "30000"),
        ("anthropic-ratelimit-input-tokens-remaining", "2000"),
        ("anthropic-ratelimit-input-tokens-reset", "2026-03-15T12:00:56Z"),
    ];
    world.answer(0, Reply::response(200, &headers, b""));
    let costly = world.start(CallOptions::new().cost(2000), Habit::Wakeable);
    world.run(10_000);
    // As little as 1,500 may be left, and 500 come back in a second.
    assert!((1_000..2_000).contains(&world.callers[costly].sends[0]));
}

#[test]
fn a_limit_that_has_never_had_anything_left_holds_no_call_past_its_reset() {
    let mut world = World::new(retrier(HTTP), None);
    let stale =
        [("RateLimit-Limit", "40"), ("RateLimit-Remaining", "0"), ("RateLimit-Reset", "30")];
    (0..2).for_each(|index| {
        world.start(CallOptions::new(), Habit::Wakeable);
        world.run(index as u64 * 30_000);
        world.answer(index, Reply::response(200, &stale, b""));
    });
    (0..100).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    assert_eq!(world.sends().len(), 102);
}

#[test]
fn a_first_reply_that_overtook_the_whole_wave_frees_no_more_calls() {
    let mut world = World::new(retrier(HTTP), None);
    (0..100).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    advertise(&mut world, 99, "39");
    (0..10).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    assert_eq!(world.sends().len(), 100);
}
