//! Limits that a server advertises: what is left of them, and which calls they hold.

use redial::{CallOptions, Policy, Reply, Request};

use crate::world::{Habit, World};
use crate::{HTTP, get, retrier};

/// Gives a call's send a success, with so much `left` of 40 for so many `seconds`.
fn advertise(world: &mut World, index: usize, left: &str, seconds: &str) {
    let headers =
        [("RateLimit-Limit", "40"), ("RateLimit-Remaining", left), ("RateLimit-Reset", seconds)];
    assert!(world.answer(index, Reply::response(200, &headers, b"")));
    world.run(world.ms() + 1);
}

/// Starts 100 calls, and says how many are sent at once.
fn burst(world: &mut World, options: CallOptions) -> usize {
    let before = world.sends().len();
    (0..100).for_each(|_| _ = world.start(options, Habit::Wakeable));
    world.sends().len() - before
}

#[test]
fn a_send_that_overtook_others_is_not_taken_for_a_new_window() {
    let mut world = World::new(retrier(HTTP), None);
    world.start(CallOptions::new(), Habit::Wakeable);
    advertise(&mut world, 0, "39", "2");
    assert_eq!(burst(&mut world, CallOptions::new()), 39);
    advertise(&mut world, 39, "38", "2");
    assert_eq!(world.sends().len(), 40);
}

#[test]
fn a_first_reply_that_overtook_the_whole_wave_frees_no_more_calls() {
    let mut world = World::new(retrier(HTTP), None);
    burst(&mut world, CallOptions::new());
    advertise(&mut world, 99, "39", "2");
    assert_eq!(burst(&mut world, CallOptions::new()), 0);
}

#[test]
fn routes_share_a_limit_only_if_their_replies_show_each_others_sends() {
    for (left, sent) in [("38", 0), ("39", 39)] {
        let mut world = World::new(retrier(HTTP), None);
        for (index, (path, left)) in [("/a", "39"), ("/b", left)].into_iter().enumerate() {
            world.start(get(path), Habit::Wakeable);
            advertise(&mut world, index, left, "30");
        }
        assert!(burst(&mut world, get("/a")) < 40);
        assert_eq!(burst(&mut world, get("/b")), sent);
        assert_eq!(burst(&mut world, get("/c")), 100);
    }
}

#[test]
fn a_limit_holds_however_many_origins_are_in_use() {
    for options in [|n| CallOptions::new().scope([n]), |n| CallOptions::new().key([n])] {
        let mut world = World::new(retrier(HTTP), None);
        for origin in 0..=u8::MAX {
            let index = world.start(options(origin), Habit::Wakeable);
            advertise(&mut world, index, "5", "30");
        }
        assert_eq!(burst(&mut world, options(1)), 5);
    }
}

#[test]
fn a_cached_reply_that_says_nothing_is_left_is_soon_disbelieved() {
    let mut world = World::new(retrier(HTTP), None);
    for (index, sent_at) in [0, 30_000, 30_001].into_iter().enumerate() {
        world.start(CallOptions::new(), Habit::Wakeable);
        world.run(sent_at);
        advertise(&mut world, index, "0", "30");
    }
    assert_eq!(burst(&mut world, CallOptions::new()), 100);
}

#[test]
fn a_costly_call_allows_for_a_rounded_count_and_only_a_stated_cost_is_rejected() {
    let body = format!(r#"{{"messages": [{{"content": "{}"}}]}}"#, "word ".repeat(40_000));
    let request = Request::new("POST", "/v1/messages").body(body.as_bytes());
    let estimated = CallOptions::new().describe(&Policy::anthropic(), &request);
    // As little as 1,500 may be left, and 500 come back in a second.
    for (options, sent) in
        [(estimated.cost(2_000), Some(1)), (estimated, Some(56)), (estimated.cost(50_000), None)]
    {
        let mut world = World::new(retrier(r#"{"extends": "anthropic"}"#), None);
        world.start(estimated.cost(100), Habit::Wakeable);
        let headers = [
            ("anthropic-ratelimit-input-tokens-limit", "30000"),
            ("anthropic-ratelimit-input-tokens-remaining", "2000"),
            ("anthropic-ratelimit-input-tokens-reset", "2026-03-15T12:00:55Z"),
        ];
        world.answer(0, Reply::response(200, &headers, b""));
        let costly = world.start(options, Habit::Wakeable);
        world.run(100_000);
        let second = world.callers[costly].sends.first().map(|at| at / 1_000);
        assert!(second.zip(sent).map_or(second == sent, |(a, b)| a.abs_diff(b) <= 1), "{second:?}");
    }
}
