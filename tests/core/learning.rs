//! What a key learns, shows and forgets. `tests/crowds` judges how well it learns.

use redial::{CallOptions, Failure, Policy, Reply, Retrier, Step, StopReason, WaitReason};

use crate::world::{Habit, World};
use crate::{HTTP, get, ms, retrier, stop};

/// 100 calls at once, of which the server takes 20 in its 10 seconds. It ends as the probe is answered.
fn refused_wave(policy: &str, options: impl Fn(usize) -> CallOptions) -> World {
    let mut world = World::new(retrier(policy), None);
    (0..100).for_each(|index| _ = world.start(options(index), Habit::Wakeable));
    for index in 0..100 {
        let status = if index < 20 { 200 } else { 429 };
        world.answer(index, Reply::response(status, &[("Retry-After", "10")], b""));
    }
    world.work_ms = Some(50);
    world.run(10_100);
    world
}

fn undescribed(_: usize) -> CallOptions {
    CallOptions::new()
}

#[test]
fn a_refused_wave_teaches_a_pace_unless_learning_is_off_or_the_pause_is_lifted() {
    let world = refused_wave(HTTP, undescribed);
    let usage = world.retrier.usage(world.now());
    assert!(usage.learned_rate.is_some_and(|rate| (1.8..2.0).contains(&rate)), "{usage:?}");
    assert_eq!((usage.held_by, usage.sends), (Some(WaitReason::Learned), 101));
    world.retrier.lift_pause();
    assert_eq!(world.retrier.usage(world.now()).learned_rate, None);

    let mut world = refused_wave(r#"{"extends": "http", "learn": null}"#, undescribed);
    world.run(15_000);
    let usage = world.retrier.usage(world.now());
    assert_eq!((usage.learned_rate, usage.sends), (None, 180));
}

#[test]
fn a_pace_grows_only_while_it_binds_and_ages_out() {
    let mut world = refused_wave(HTTP, undescribed);
    world.run(100_000);
    let rate = |world: &World| world.retrier.usage(world.now()).learned_rate;
    let grown = rate(&world);
    assert!(grown > Some(4.0));
    for _ in 0..20 {
        // A small burst uses the turns that went unused.
        let burst = [(); 10].map(|()| world.start(CallOptions::new(), Habit::Wakeable));
        assert!(burst.iter().all(|&index| world.callers[index].in_flight));
        world.run(world.ms() + 5_000);
    }
    assert_eq!(rate(&world), grown);
    world.run(700_000);
    assert_eq!(rate(&world), None);
}

#[test]
fn saved_state_carries_a_routes_pace_until_it_ages_out() {
    let world = refused_wave(HTTP, |index| get(&format!("/items/{index}")));
    let saved = world.retrier.save(world.now());
    assert!(!saved.contains("items"), "{saved}");
    for (later, path, sent) in
        [(60_000, "/items/7", 2), (60_000, "/users/7", 9), (700_000, "/items/7", 9)]
    {
        let now = world.now() + ms(later);
        let restored = Retrier::restore(Policy::http(), 1, &saved, now).unwrap();
        let mut calls = [(); 9].map(|()| restored.call(get(path), now));
        calls.iter_mut().for_each(|call| drop(call.poll(now)));
        assert!((sent / 2..=sent).contains(&restored.usage(now).sends), "{path} after {later} ms");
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

/// When 100 calls that always get this reply have all ended, after a success or with none.
fn last_end(policy: &str, reply: Reply<'_>, has_worked: bool) -> u64 {
    let mut world = World::new(retrier(policy), None);
    (0..100).for_each(|_| _ = world.start(CallOptions::new().idempotent(true), Habit::Wakeable));
    world.answer(0, if has_worked { Reply::status(200) } else { reply });
    while world.callers.iter().any(|caller| caller.end.is_none()) {
        let until = world.ms() + 100;
        refuse_all(&mut world, reply, until);
    }
    assert!(world.callers[1..].iter().all(|caller| caller.sends.len() >= 2));
    world.ms()
}

#[test]
fn patience_is_earned_or_given_and_then_calls_go_on_as_in_a_plain_loop() {
    let http = r#"{"extends": "http", "retry_budget": null}"#;
    let patient = r#"{"extends": "http", "retry_budget": null, "patient": true}"#;
    let (refused, down, offline) =
        (Reply::status(429), Reply::status(502), Failure::NotSent.into());
    for (policy, reply, has_worked, seconds) in [
        (http, refused, false, 1),
        (http, refused, true, 120),
        (http, down, false, 1),
        (http, down, true, 30),
        (patient, refused, false, 120),
        (patient, down, false, 30),
        (patient, offline, false, 1),
    ] {
        let end = last_end(policy, reply, has_worked) / 1_000;
        assert!((seconds..seconds + 4).contains(&end), "{end} s for {reply:?} under {policy}");
    }
}

#[test]
fn an_outage_holds_a_call_no_longer_than_its_hold_or_its_deadline() {
    let mut world = World::new(retrier(HTTP), None);
    (0..8).for_each(|_| _ = world.start(CallOptions::new().max_attempts(1), Habit::Wakeable));
    world.answer(0, Reply::status(200));
    refuse_all(&mut world, Failure::NotSent.into(), 100);
    // These are the probes, since they have most attempts to spare.
    (0..50).for_each(|_| _ = world.start(CallOptions::new().max_attempts(9), Habit::Wakeable));
    let patient = world.start(CallOptions::new(), Habit::Wakeable);
    let hurried = world.start(CallOptions::new().deadline(ms(10_000)), Habit::Sleeper);
    refuse_all(&mut world, Failure::NotSent.into(), 20_000);
    let usage = world.retrier.usage(world.now());
    assert_eq!((usage.outage_for, usage.held_by), (Some(ms(20_000)), Some(WaitReason::Outage)));
    assert!(usage.sends < 30 && usage.tokens == Some(100.0), "{usage:?}");

    refuse_all(&mut world, Failure::NotSent.into(), 31_000);
    assert!((30_000..30_200).contains(&world.callers[patient].sends[0]));
    let stop = stop(world.callers[hurried].end.clone().unwrap());
    assert_eq!((stop.reason(), stop.attempts()), (StopReason::Deadline, 0));
    assert!(stop.to_string().contains("it was never sent: an outage held it"), "{stop}");
}

#[test]
fn without_outage_or_with_a_breaker_no_call_is_held() {
    for part in [r#""outage": null"#, r#""breaker": {"failures": 100, "open_ms": 1000}"#] {
        let mut world = World::new(retrier(&format!(r#"{{"extends": "http", {part}}}"#)), None);
        (0..10).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
        refuse_all(&mut world, Failure::NotSent.into(), 1_800);
        assert!(world.callers.iter().all(|it| it.sends.len() == 3 && it.end != Some(Step::Done)));
    }
}

#[test]
fn a_hold_covers_the_narrowest_pattern_and_widens_as_unlike_calls_join_it() {
    let items = ["/items/1", "/items/2"];
    let routes = ["/v1/a/1", "/v1/b/2", "/v1/c/3", "/v1/d/4"];
    for (refused, held, free) in [
        (&items[..1], "/items/1", ["/items/2", "/users/1"]),
        (&items, "/items/3", ["/items/3/parts", "/users/1"]),
        (&routes, "/v1/e/5", ["/v1/well/1", "/health/e/5"]),
    ] {
        let mut world = World::new(retrier(HTTP), None);
        for index in 0..23 {
            let is_well = index < 3;
            world.start(
                get(if is_well { "/v1/well/1" } else { refused[index % refused.len()] }),
                Habit::Wakeable,
            );
        }
        for index in 0..23 {
            let status = if index < 3 { 200 } else { 429 };
            world.answer(index, Reply::response(status, &[("Retry-After", "30")], b""));
        }
        let mut is_sent = |path| {
            let index = world.start(get(path), Habit::Wakeable);
            world.callers[index].in_flight
        };
        assert!(!is_sent(held) && free.into_iter().all(is_sent), "after {refused:?}");
    }
}

#[test]
fn a_backlog_on_a_failing_server_costs_each_call_a_few_polls() {
    let policy = r#"{"rate_limit": {"requests": 1000}, "retry_budget": null}"#;
    let mut world = World::new(retrier(policy), None);
    (0..10_000).for_each(|_| _ = world.start(CallOptions::new(), Habit::Wakeable));
    while world.callers.iter().any(|caller| caller.end.is_none()) {
        for index in 0..10_000 {
            let status = if world.callers[index].sends.len() == 1 { 503 } else { 200 };
            world.answer(index, Reply::status(status));
        }
        world.run(world.ms() + 1_000);
    }
    let polls: u32 = world.callers.iter().map(|caller| caller.polls).sum();
    assert!(polls < 15 * 10_000, "{polls} polls");
}

#[test]
fn a_hold_for_a_long_hint_runs_on_while_the_system_sleeps() {
    let mut world = World::new(retrier(r#"{"extends": "http", "probe_ms": null}"#), None);
    (0..20).for_each(|index| _ = world.start(get(&format!("/items/{index}")), Habit::Wakeable));
    for index in 0..20 {
        world.answer(index, Reply::response(429, &[("Retry-After", "3000")], b""));
    }
    let step = |now| world.retrier.call(get("/items/99"), now).poll(now);
    assert_eq!(stop(step(world.now())).reason(), StopReason::WaitTooLong);
    let woken = redial::Now::from_nanos(200_000_000_000, crate::NOON + 7_200_000_000_000);
    assert!(matches!(step(woken), Step::Send { .. }));
}

#[test]
fn saved_state_keeps_a_routes_pace_beside_its_scopes() {
    let saved = |world: World| -> serde_json::Value {
        serde_json::from_str(&world.retrier.save(world.now())).unwrap()
    };
    let mut both = saved(refused_wave(HTTP, |index| get(&format!("/items/{index}"))));
    let mut wide = both["scopes"][0].clone();
    assert!(wide.as_object_mut().unwrap().remove("covers").is_some());
    both["scopes"].as_array_mut().unwrap().push(wide);
    let restored = Retrier::restore(Policy::http(), 1, both.to_string(), crate::at(15_000));
    assert_eq!(saved(World::new(restored.unwrap(), None))["scopes"].as_array().unwrap().len(), 2);
}
