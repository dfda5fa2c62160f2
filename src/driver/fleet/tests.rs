//! The ledger on a virtual clock, with no store.

use std::fmt::Debug;

use quickcheck::{Arbitrary, Gen, QuickCheck};

use super::ledger::{Ledger, Verdict};
use super::post::{Id, Limit, News, Post, Report, Want, default_lapse};
use crate::base::time::SECOND;
use crate::limits::Load;

const START_MS: u64 = 1_773_576_000_000;
const LIMITS: [Limit; 3] = [
    Limit::Rate { amount: 10, span_ns: SECOND, burst: None, counts_cost: false },
    Limit::Rate { amount: 7, span_ns: SECOND, burst: Some(12), counts_cost: false },
    Limit::Rate { amount: 300, span_ns: 3 * SECOND, burst: None, counts_cost: true },
];

fn post(ledger: &mut Ledger, at_ms: u64, member: u64, report: Report) -> Verdict {
    let number = ledger.state.posts_taken + 1;
    let post = Post { member, number, lapse_ns: default_lapse(), report, version1: None };
    ledger.take(Id(at_ms, number), &post)
}

/// Milliseconds since the last post, the member, how many sends it wants, their cost, and how many
/// of its last grant it has made.
type Move = (u8, u8, u8, u8, u8);

/// Plays posts into a ledger, and returns each send's time and cost. A send is made at its grant, or
/// just before it is reported.
fn play(moves: &[Move], mut after_each: impl FnMut(&mut Ledger)) -> Vec<(u64, u64)> {
    let (mut ledger, mut now) = (Ledger::default(), START_MS);
    let (mut grants, mut sends) = ([(0, 0, 0); 4], Vec::new());
    for &(gap, member, wanted, cost, used) in moves {
        now += u64::from(gap);
        let (member, cost) = (usize::from(member) % grants.len(), u64::from(cost % 40));
        let (granted_at, granted, each) = grants[member];
        let calls = u64::from(used % 16).min(granted);
        let sent_at = if used < 128 { granted_at } else { now.min(granted_at + 1900) };
        sends.extend((0..calls).map(|_| (sent_at, each)));
        let more = u32::from(wanted % 8).checked_sub(1);
        let report = Report {
            limits: LIMITS.into(),
            want: more.map(|more| Want { first: Load::one(cost), more, cost_each: cost }),
            news: News { sent: Load { calls, cost: calls * each }, ..News::default() },
            ..Report::default()
        };
        let verdict = post(&mut ledger, now, member as u64, report);
        grants[member] = (now, verdict.grant.calls, cost);
        after_each(&mut ledger);
    }
    sends
}

fn check<T: Arbitrary + Debug>(property: fn(Vec<T>) -> bool) {
    QuickCheck::new().rng(Gen::from_size_and_seed(200, 1)).tests(100).quickcheck(property);
}

#[test]
fn no_limit_is_exceeded_however_late_grants_are_used() {
    check(|moves| {
        let sends = play(&moves, |_| {});
        let within =
            |from: u64, ms: u64| sends.iter().filter(move |it| (from..from + ms).contains(&it.0));
        (moves.len() < 50 || sends.len() >= 10)
            && sends.iter().all(|&(from, _)| {
                within(from, 1000).count() <= 10
                    && within(from, 5000).count() <= 12 + 5 * 7
                    && within(from, 3000).map(|it| it.1).sum::<u64>() <= 300
            })
    });
}

#[test]
fn a_ledger_made_from_a_summary_grants_the_same() {
    check(|moves| {
        let through_json = |ledger: &mut Ledger| {
            let json = serde_json::to_string(&ledger.save()).unwrap();
            *ledger = Ledger::restore(serde_json::from_str(&json).unwrap());
        };
        play(&moves, through_json) == play(&moves, |_| {})
    });
}

#[test]
fn the_farthest_member_gets_its_share() {
    for limit in &LIMITS[..2] {
        let (mut ledger, round_trips_ms) = (Ledger::default(), [1, 1, 1, 80]);
        let (mut granted, mut sends) = ([Load::default(); 4], [0; 4]);
        for ms in 0..20_000 {
            for member in (0..4).filter(|&member| ms % round_trips_ms[member] == 0) {
                let report = Report {
                    limits: vec![*limit],
                    want: Some(Want { first: Load::one(0), more: 15, cost_each: 0 }),
                    news: News { sent: granted[member], ..News::default() },
                    ..Report::default()
                };
                granted[member] = post(&mut ledger, START_MS + ms, member as u64, report).grant;
                sends[member] += granted[member].calls;
            }
        }
        assert!(sends[3] >= 30 && sends[3] * 5 >= sends.iter().sum(), "{limit:?}: {sends:?}");
    }
}

#[test]
fn absurd_numbers_in_a_log_break_nothing() {
    check::<[u64; 8]>(|posts| {
        let mut ledger = Ledger::default();
        for (number, [a, b, c, d, e, f, g, h]) in posts.into_iter().enumerate() {
            let (burst, cost, more, counted) =
                (["null", "0", "9"][a as usize % 3], b % 2 == 0, c as u32, d as i64);
            let json = format!(
                r#"{{"member": {}, "report": {{
                  "limits": [{{"rate": {{"amount": {a}, "span_ns": {b}, "burst": {burst}, "counts_cost": {cost}}}}}, {{"month": {h}}}],
                  "holding": {{"calls": {c}, "cost": {d}}},
                  "want": {{"first": {{"calls": {e}, "cost": {f}}}, "more": {more}, "cost_each": {g}}},
                  "news": {{"sent": {{"calls": {g}, "cost": {h}}}, "refunds": [[{e}, {f}]], "counted": {counted}}},
                  "pauses": [{{"scope": 0, "throttle_ns": {g}, "quota_ns": {h}}}]}}}}"#,
                number % 3
            );
            let id = Id(START_MS + 700 * number as u64, 0);
            ledger.take(id, &serde_json::from_str(&json).unwrap());
            ledger.drop_expired();
            ledger = Ledger::restore(ledger.save());
        }
        ledger.lifetime() <= 367 * 86_400 * SECOND
    });
}
