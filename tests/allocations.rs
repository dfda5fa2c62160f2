//! What calls cost in memory, by a counting allocator.

use std::time::Duration;

use redial::driver::{Driver, Failed};
use redial::{CallOptions, Headers, MAX_BODY, Now, Policy, Reply, Retrier, Step};

/// The bytes that `work` allocates, and how many of them it leaves behind.
fn measure(work: impl FnOnce()) -> (usize, usize) {
    let counted = allocation_counter::measure(work);
    (counted.bytes_total as usize, counted.bytes_current.max(0) as usize)
}

fn second(n: u64) -> Now {
    Now::from_nanos(0, 0) + Duration::from_secs(n)
}

fn one_attempt(retrier: &Retrier, reply: Reply<'_>, now: Now) -> Step {
    let mut call = retrier.call(CallOptions::new(), now);
    call.poll(now);
    call.handle_reply(1, reply, now).unwrap();
    call.poll(now)
}

struct Untouchable;

impl Headers for Untouchable {
    fn for_each_value(&self, name: &str, _: &mut dyn FnMut(&[u8])) {
        panic!("a success's {name} was looked at");
    }
}

#[test]
fn a_success_allocates_nothing_and_looks_at_nothing() {
    let (retrier, driver) = (Retrier::new(Policy::expand(), 1), Driver::default());
    // Reading this tag would allocate, for its escape.
    let body = br#"{"_tag":"\n"}"#;
    let (allocated, _) = measure(|| {
        for n in 0..1_000 {
            assert_eq!(
                one_attempt(&retrier, Reply::response(200, &Untouchable, body), second(2 * n)),
                Step::Done
            );
        }
        assert!(
            driver
                .run(CallOptions::new(), |_| Ok::<_, Failed<()>>((200, Untouchable, body)))
                .is_ok()
        );
    });
    assert_eq!(allocated, 0);
}

#[test]
fn a_huge_or_deep_body_costs_no_more_than_its_first_64_kib() {
    let retrier = Retrier::new(Policy::expand(), 1);
    for (start, fill) in [
        (r#"{"_tag":"Big","x":"#, b'['),
        (r#"{"_tag":"Big","detail":"#, b'['),
        (r#"{"_tag":"Big","x":""#, b'a'),
    ] {
        let mut body = vec![fill; 100_000_000];
        body[..start.len()].copy_from_slice(start.as_bytes());
        let cost = |body| {
            measure(|| {
                let step = one_attempt(&retrier, Reply::response(400, &(), body), second(0));
                assert!(
                    matches!(step, Step::Stop(stop) if stop.tag() == Some("Big") && stop.body().len() == MAX_BODY)
                );
            })
        };
        assert_eq!(cost(&body), cost(&body[..MAX_BODY]));
    }
}

#[test]
fn memory_grows_with_waiting_calls_and_finished_ones_leave_none_behind() {
    let retrier = Retrier::new(Policy::expand(), 1);
    let queue = |count: usize| {
        let mut calls = Vec::with_capacity(count);
        let (_, held) = measure(|| {
            calls.extend((0..count).map(|_| retrier.call(CallOptions::new(), second(0))));
            calls.iter_mut().for_each(|call| drop(call.poll(second(0))));
        });
        held / count
    };
    let (few, many) = (queue(5_000), queue(50_000));
    assert!(many <= few + few / 10 && many < 320, "{few} and {many} bytes for each waiting call");

    let (_, left) = measure(|| {
        // Each round leaves most of its calls in the queue, and then drops them.
        for round in 1..=5_000 {
            let now = second(round * 61);
            let mut calls: Vec<_> =
                (0..200).map(|_| retrier.call(CallOptions::new(), now)).collect();
            for call in &mut calls {
                if let Step::Send { attempt, .. } = call.poll(now) {
                    call.handle_reply(attempt, Reply::response(503, &(), b"{}"), now).unwrap();
                }
            }
        }
    });
    assert!(left < 1_000, "a million calls left {left} bytes");
}

#[test]
fn a_key_takes_under_2_kb_whatever_its_limit() {
    let million = Policy::from_json(r#"{"rate_limit": {"requests": 1000000}}"#).unwrap();
    let _parsed_once = Policy::expand();
    let mut kept = Vec::with_capacity(2);
    for make in [&Driver::default as &dyn Fn() -> Driver, &|| Driver::new(million.clone())] {
        let (_, held) = measure(|| kept.push(make()));
        assert!(held < 2_000, "{held} bytes");
    }
}

#[test]
fn labelled_keys_take_under_2_kb_each_and_idle_keys_and_scopes_leave_nothing() {
    let retrier = Retrier::new(Policy::http(), 1);
    let visit = |options: CallOptions, status| {
        let mut call = retrier.call(options, second(0));
        call.poll(second(0));
        call.handle_reply(1, Reply::response(status, &[("Retry-After", "30")], b""), second(0))
            .unwrap();
    };
    let each = || (0..20_000_u32).map(u32::to_le_bytes);
    let (_, left) = measure(|| {
        let (_, held) = measure(|| {
            each().for_each(|label| visit(CallOptions::new().key(label).scope("a"), 429))
        });
        assert!(held / 20_000 < 2_000, "{} bytes for each key", held / 20_000);
        assert_eq!(retrier.usage(second(1)).keys, 20_000);
        assert_eq!(retrier.usage(second(100)).keys, 0);
    });
    assert!(left < 1_000, "{left} bytes of keys");
    let (_, left) = measure(|| {
        each().for_each(|label| visit(CallOptions::new().scope(label), 200));
        retrier.usage(second(800));
    });
    assert!(left < 1_000, "{left} bytes of scopes");
}
