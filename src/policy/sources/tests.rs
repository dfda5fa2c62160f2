//! What the sources of advertised limits read, in the forms that servers send.

use quickcheck::{Gen, QuickCheck};

use super::*;
use crate::base::time::{Nanos, SECOND};
use crate::reply::Headers;
use crate::reply::advertised::{Adverts, Blame, hint};
use crate::reply::body::Fields;

/// Sun, 15 Mar 2026 12:00:00 GMT.
const WALL: i64 = 1_773_576_000 * SECOND as i64;

const SOURCES: &str = r#"[
  {"headers": {"ratelimit": "ietf_status", "ratelimit-policy": "ietf_policy", "ratelimit-limit": "limit",
               "ratelimit-remaining": "remaining", "ratelimit-reset": "reset"}},
  {"headers": {"limit": "limit", "remaining": "remaining", "used": "used", "reset": "reset", "resource": "name",
               "reset-after": "reset_seconds", "reset-ms": "reset_milliseconds", "reset-unix": "reset_unix_seconds"}},
  {"headers": {"limit-minute": "limit", "remaining-minute": "remaining"}, "window_ms": 60000},
  {"refill": "until_full",
   "headers": {"limit-requests": "limit", "remaining-requests": "remaining", "reset-requests": "reset", "period": "window_seconds"}},
  {"unit": "cost", "refill": "until_full", "headers": {"limit-tokens": "limit", "remaining-tokens": "remaining", "reset-tokens": "reset"}},
  {"unit": "other", "refill": "until_full", "headers": {"limit-out": "limit", "remaining-out": "remaining", "reset-out": "reset"}},
  {"unit": "in_flight", "body": {"/maxConcurrency": "limit"}},
  {"body": {"/headers/Limit": "limit", "/headers/Remaining": "remaining", "/headers/Reset": "reset"}},
  {"headers": {"limit": "remaining"}}
]"#;

/// A collection that can only be asked by name.
struct ByName<'a>(&'a dyn Headers);

impl Headers for ByName<'_> {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        self.0.for_each_value(name, visit);
    }
}

fn read_response(headers: &dyn Headers, body: &str) -> Adverts {
    let (list, mut pointers) = (serde_json::from_str(SOURCES).unwrap(), Arc::default());
    let sources = limit_sources(&Node::root(&list), &mut pointers).unwrap();
    let mut fields = Fields::default();
    pointers.read(body.as_bytes(), &mut fields);
    sources.read(headers, &fields, WALL, true)
}

/// From headers written `name: value | name: value`.
fn read(lines: &str) -> Adverts {
    let headers: Vec<_> = lines.split(" | ").map(|line| line.split_once(": ").unwrap()).collect();
    let adverts = read_response(&headers, "");
    let by_name = read_response(&ByName(&headers), "");
    assert!(adverts.len() == by_name.len() && adverts.iter().all(|it| by_name.contains(it)));
    adverts
}

/// `remaining/limit reset window` for each, in seconds, with `?` for what is unknown.
fn show(adverts: &Adverts) -> String {
    let number = |value: Option<f64>| value.map_or("?".into(), |value| value.to_string());
    let time = |value: Option<Nanos>| number(value.map(|it| (it / MILLISECOND) as f64 / 1e3));
    let each = adverts.iter().map(|it| {
        let (remaining, limit) = (number(it.remaining), number(it.limit));
        let unit =
            if it.unit == Unit::Requests { String::new() } else { format!(" {:?}", it.unit) };
        let refill = if it.refill == Refill::UntilFull { " full" } else { "" };
        format!("{remaining}/{limit} {} {}{unit}{refill}", time(it.reset), time(it.window))
    });
    each.collect::<Vec<_>>().join(", ")
}

#[test]
fn reads_headers() {
    let cases = r#"
        // The IETF's drafts.
        RateLimit-Policy: "min";q=90;w=60, "day";q=4000;w=86400 | RateLimit: "min";r=12;t=25 => 12/90 25 60, ?/4000 ? 86400
        RateLimit: "a";r=1 | RateLimit: "b";r=2;t=3 | RateLimit-Policy: "b";q=5;pk=:YQ==: => 1/? ? ?, 2/5 3 ?
        RateLimit: "40-in-2sec"; r=39; t=2 | RateLimit-Policy: "40-in-2sec"; q=40; w=2 => 39/40 2 2
        RateLimit: "a,\";r=9";r=1 | RateLimit-Policy: "a,\";r=9";q=2 => 1/2 ? ?
        RateLimit: "p";a=3;w=45 | RateLimit-Policy: "p";q=100;w=60 => 3/100 45 60
        RateLimit: "60";r=1 | RateLimit-Policy: "60";q=2 => 1/2 ? ?
        RateLimit-Policy: "c";q=8;qu="concurrent-requests" => ?/8 ? ? InFlight
        RateLimit: "b";r=70;t=9 | RateLimit-Policy: "b";q=99;qu="content-bytes" => nothing
        RateLimit: "b";r=0;t=9 | RateLimit-Policy: "b";q=99;qu="content-bytes" => 0/? 9 ?
        RateLimit: limit=90, remaining=12, reset=25 | RateLimit-Policy: 900;w=3600, 90;w=60 => 12/90 25 60, ?/900 ? 3600
        RateLimit-Policy: 90;w=60 | RateLimit-Limit: 90 | RateLimit-Remaining: 12 | RateLimit-Reset: 25 => 12/90 25 60
        RateLimit-Limit: 90, 90;w=60, 4000;w=86400 | RateLimit-Remaining: 12 => 12/90 ? 60, ?/4000 ? 86400
        // Hugging Face, Cloudflare, GitLab, Docker Hub, Envoy, Reddit, Shopify, Kong.
        RateLimit: "api";r=310;t=95 | RateLimit-Policy: "fixed window";"api";q=1000;w=300 => 310/1000 95 300
        Ratelimit: "default";r=50;t=30 | Ratelimit-Policy: "burst";q=100;w=60 => 50/? 30 ?, ?/100 ? 60
        RateLimit-Limit: 120 | RateLimit-Remaining: 6300 | RateLimit-Reset: 1773579600 => 6300/? 3600 ?
        ratelimit-limit: 200;w=21600 | ratelimit-remaining: 143;w=21600 => 143/200 ? 21600
        limit: 30, 30;window=1;name="ip", 900;window=3600 | remaining: 4 | reset: 1 => 4/30 1 1, ?/900 ? 3600
        used: 40 | remaining: 960.0 | reset: 410 => 960/1000 410 ?
        used: 17/40 => 23/40 ? ?
        limit-minute: 10 | remaining-minute: 3 => 3/10 ? 60
        // OpenAI, Azure, Anthropic.
        limit-tokens: 600 | remaining-tokens: 597 | reset-tokens: 1m12.5s => 597/600 72.5 ? Cost full
        limit-requests: 300 | remaining-requests: 299 | reset-requests: 1 | period: 60 => 299/300 1 60
        remaining-requests: 7 | reset-requests: 2026-03-15T12:00:07Z => 7/? 7 ? full
        remaining-requests: 7 | reset-requests: 2026-03-15T11:59:51Z => 7/? 0 ? full
        limit-out: 8000 | remaining-out: 1000 | reset-out: 50 => nothing
        limit-out: 8000 | remaining-out: 0 | reset-out: 60 => 0/? 6 ?
        // The unit of a reset.
        reset: 25 => ?/? 25 ?
        reset: 59000 => ?/? 59000 ?
        limit: 9;w=60 | reset: 59000 => ?/9 59 60
        limit: 9;w=60 | reset: 300 => ?/9 300 60
        reset: 1773576020.250 => ?/? 20.25 ?
        reset: 1773576040000 => ?/? 40 ?
        reset: Sun, 15 Mar 2026 12:00:20 GMT => ?/? 20 ?
        reset: 1773576020 | date: Sun, 15 Mar 2026 11:59:30 GMT => ?/? 50 ?
        reset: 1773576020 | reset-after: 1.75 => ?/? 1.75 ?
        reset-ms: 1500 => ?/? 1.5 ?
        reset-unix: 1773576020 => ?/? 21 ?
        // Sentinels, absurdities and caches.
        limit: -1 | remaining: -1 | reset: 0 => nothing
        limit: 0 | remaining: 0 | reset: 5 => 0/? 5 ?
        limit: inf | remaining: NaN | reset: 5 => nothing
        limit: 9223372036854775807 | remaining: 9223372036854775806 => nothing
        remaining: 0 | reset: 99999999999999999999 => 0/? ? ?
        remaining: 0 | reset: 1000000000 => 0/? ? ?
        limit: 5;w=0 | remaining: 3, 1 | remaining: 2 => 1/5 ? ?
        limit: 5 | resource: core => nothing
        remaining: 0 | reset: 5 | Age: 40 => nothing
        remaining: 0 | reset: 5 | X-From-Cache: 1 => nothing
        remaining: 0 | reset: 5 | Age: 0 => 0/? 5 ?
        remaining: 0 | reset: 1773565290 | date: Sun, 15 Mar 2026 09:00:00 GMT => nothing
        remaining: 0 | reset: 90 | date: Sun, 15 Mar 2026 09:00:00 GMT => 0/? 90 ?
        remaining: 0 | reset: 1773575790 | date: Sun, 15 Mar 2026 11:55:00 GMT => 0/? 90 ?"#;
    for case in cases.trim().lines().map(str::trim).filter(|line| !line.starts_with("//")) {
        let (lines, expected) = case.split_once(" => ").unwrap();
        assert_eq!(show(&read(lines)), expected.replace("nothing", ""), "{lines}");
    }
    let many: Vec<_> = (0..10_000).map(|name| format!("p{name};r=1")).collect();
    assert_eq!(read(&format!("RateLimit: {}", many.join(","))).len(), 16);
}

#[test]
fn reads_a_body() {
    let shown = |body| show(&read_response(&(), body));
    assert_eq!(shown(r#"{"maxConcurrency": 2}"#), "?/2 ? ? InFlight");
    let nested = r#"{"headers": {"Limit": "20", "Remaining": 0, "Reset": "1773576040000"}}"#;
    assert_eq!(shown(nested), "0/20 40 ?");
    for absurd in ["0", "-1", "0.5", "1e300", "null", "[2]"] {
        assert!(read_response(&(), &format!(r#"{{"maxConcurrency": {absurd}}}"#)).is_empty());
    }
}

#[test]
fn counters_under_one_header_have_ids_of_their_own() {
    let id = |lines| read(lines)[0].id;
    assert_eq!(id("limit: 30 | remaining: 4"), id("limit: 30 | remaining: 3"));
    assert_ne!(id("limit: 30 | remaining: 4"), id("limit: 900 | remaining: 4"));
    assert_ne!(id("remaining: 4 | resource: core"), id("remaining: 4 | resource: search"));
    assert_ne!(id("ratelimit: a;r=4"), id("ratelimit: b;r=4"));
    assert_eq!(id("used: 1 | remaining: 4"), id("used: 2 | remaining: 4"));
    assert_eq!(id("limit-tokens: 9 | reset-tokens: 4"), id("limit-tokens: 5 | reset-tokens: 4"));
    let is_named = |lines| read(lines)[0].is_named;
    assert!(is_named("remaining: 4 | resource: core") && is_named("ratelimit: a;r=4"));
    assert!(!is_named("limit: 30 | remaining: 4") && !is_named("ratelimit: limit=9, remaining=4"));
}

#[test]
fn a_spent_limit_gives_a_hint() {
    let tokens = "limit-tokens: 6000 | remaining-tokens: 1000 | reset-tokens: 50s";
    let daily = "limit-requests: 10000 | remaining-requests: 0 | reset-requests: 24h";
    let spent = |rest| format!("remaining-requests: 0 | reset-requests: 2s | {rest}");
    let both = spent("remaining-tokens: 0 | reset-tokens: 40s");
    let some_left = spent("remaining-tokens: 9 | reset-tokens: 40s");
    for (lines, cost, blame, expected_ms) in [
        ("remaining: 0 | reset: 55", 0, Blame::None, Some(55_000)),
        ("remaining: 1 | reset: 55", 0, Blame::Any, None),
        ("remaining: 0 | reset: 0", 0, Blame::Any, None),
        (daily, 0, Blame::Any, Some(8640)),
        (&both, 0, Blame::Any, Some(40_000)),
        (&some_left, 0, Blame::Any, Some(2000)),
        (&some_left, 0, Blame::Cost, Some(40_000)),
        ("remaining-requests: 100 | reset-tokens: 55", 0, Blame::Any, Some(55_000)),
        ("remaining-requests: 100 | reset-tokens: 55", 0, Blame::None, None),
        (&spent("reset-tokens: 55"), 0, Blame::Any, Some(2000)),
        (tokens, 500, Blame::Any, None),
        (tokens, 1500, Blame::Any, Some(5000)),
        (tokens, 200, Blame::Cost, Some(2000)),
        (tokens, 0, Blame::Cost, Some(6000)),
        (tokens, 9000, Blame::Any, Some(50_000)),
    ] {
        let ms = hint(&mut read(lines), None, cost, blame).map(|it| (it + 1000) / MILLISECOND);
        assert_eq!(ms, expected_ms, "{lines}, {cost}, {blame:?}");
    }
}

#[test]
fn a_stated_hint_wins_over_a_spent_limit() {
    let mut adverts = read("remaining: 0 | reset: 30 | ratelimit: day;r=7;t=900");
    assert_eq!(hint(&mut adverts, Some(5 * SECOND), 0, Blame::Any), Some(5 * SECOND));
    assert_eq!(show(&adverts), "0/? 5 ?, 7/? 900 ?");
}

#[test]
fn whatever_is_sent_the_values_are_sane() {
    fn property(lines: Vec<(u8, Vec<u8>)>) -> bool {
        let names = "ratelimit ratelimit-policy ratelimit-limit limit remaining used reset";
        let words = r#"0 7 99999999 . - " \ , ; / ;q= ;r= ;t= ;w= a"#;
        let pick = |all: &'static str, n: u8| all.split(' ').cycle().nth(n.into()).unwrap();
        let text = |value: Vec<u8>| String::from_iter(value.into_iter().map(|n| pick(words, n)));
        let headers = Vec::from_iter(lines.into_iter().map(|it| (pick(names, it.0), text(it.1))));
        let year = 366 * 86_400 * SECOND;
        read_response(&headers, "").iter().all(|it| {
            it.remaining.is_none_or(|left| left.is_finite() && left >= 0.0)
                && it.limit.is_none_or(|limit| limit >= it.remaining.unwrap_or(0.0).max(1.0))
                && it.reset.is_none_or(|reset| reset <= year)
                && it.window.is_none_or(|window| (1..=year).contains(&window))
        })
    }
    let seeded = QuickCheck::new().rng(Gen::from_size_and_seed(6, 1));
    seeded.tests(2000).quickcheck(property as fn(_) -> _);
}
