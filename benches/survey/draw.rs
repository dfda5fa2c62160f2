//! Servers and traffic drawn at random, each fixed by its number.

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::targets::{LOOSE, TIGHT, Target};

/// The network each way and the work, as ranges of milliseconds.
const LATENCIES: [(&str, [u32; 2], [u32; 2]); 5] = [
    ("local", [1, 3], [1, 10]),
    ("fast", [5, 20], [20, 100]),
    ("medium", [20, 80], [100, 800]),
    ("slow", [20, 300], [1_000, 5_000]),
    ("llm", [20, 300], [2_000, 20_000]),
];
/// These bound the number of calls, and so the time that a survey takes.
const MAX_IN_FLIGHT: f64 = 1_000.0;
const MAX_AMOUNT: f64 = 5_000.0;

pub struct Drawn {
    /// A workload document.
    pub json: Value,
    pub tags: Vec<&'static str>,
    pub target: Target,
    /// The least time, over the ideal, of a client that learns of a free slot only from a reply.
    pub floor: f64,
}

struct Draw {
    dice: Pcg64Mcg,
    tags: Vec<&'static str>,
}

pub fn draw(number: u64) -> Drawn {
    let mut draw = Draw { dice: Pcg64Mcg::seed_from_u64(number), tags: Vec::new() };
    let kind = draw.tag(&["sliding", "fixed", "bucket", "bucket", "cap"]);
    let rate = draw.spread(1.0 / 60.0, 5_000.0);
    let seconds = |network: [u32; 2], work: [u32; 2]| {
        (f64::from(network[0] + network[1]) + f64::from(work[0] + work[1]) / 2.0) / 1e3
    };
    let (speed, network, work) =
        draw.pick(&LATENCIES, |(_, network, work)| rate * seconds(network, work) <= MAX_IN_FLIGHT);
    let latency = seconds(network, work);
    let jitter = f64::from(network[1] - network[0]) / 1e3;
    let (mut limit, rate) = draw.limit(kind, rate, latency, jitter);
    let pace = match rate {
        ..1.0 => "under-1/s",
        ..100.0 => "under-100/s",
        _ => "over-100/s",
    };
    draw.tags.extend([speed, pace]);
    let size = limit.get("burst").unwrap_or(&limit["amount"]).as_f64().unwrap();
    // The limit binds for ten of its windows, or more.
    let calls = [600.0, 10.0 * size, 15.0 * rate, 10.0 * latency * rate].into_iter();
    let calls = calls.fold(0.0, f64::max).round();
    draw.tags.push(if calls <= 5_000.0 { "small" } else { "large" });
    let mut traffic = draw.traffic(calls, rate, latency);
    let (mut policy, mut processes, mut hidden) = ("http", 1, None);
    draw.manners(kind, &mut limit, &mut policy);
    if limit["status"] == 503 {
        traffic["idempotent"] = true.into();
    }

    if draw.chance(0.1, "changes") {
        let amount = (limit["amount"].as_f64().unwrap() * draw.spread(0.25, 4.0)).ceil();
        limit["changes"] = json!([{"at_ms": (calls / rate * 400.0).round(), "amount": amount}]);
    } else if kind != "cap" && draw.chance(0.1, "and-cap") {
        let amount = (rate * latency * draw.spread(0.5, 3.0)).ceil();
        hidden = Some(json!({"kind": "cap", "amount": amount, "retry_after": false}));
    } else if draw.chance(0.1, "shared") {
        processes = draw.pick(&[2, 4], |_| true);
    }

    let has = |tag| draw.tags.contains(&tag);
    let is_hard = ["counts", "changes", "and-cap", "shared", "503", "cap"].into_iter().any(has)
        || has("silent") && has("unadvertised");
    let limits: Vec<_> = [limit].into_iter().chain(hidden).collect();
    let cap = limits.iter().find(|limit| limit["kind"] == "cap");
    let floor = cap.and_then(|cap| cap["amount"].as_f64()).map_or(1.0, |cap| {
        let most = if kind == "cap" { f64::INFINITY } else { rate };
        most.min(cap / seconds([0, 0], work)) / most.min(cap / latency)
    });
    let json = json!({
        "description": format!("{rate:.3}/s, size {size}, {calls} calls: {}", draw.tags.join(" ")),
        "policy": policy,
        "traffic": [traffic],
        "processes": processes,
        "network_ms": network,
        "server": {"limits": limits, "fetch_ms": work},
    });
    Drawn { json, tags: draw.tags, target: if is_hard { LOOSE } else { TIGHT }, floor }
}

impl Draw {
    /// A limit that allows about `rate` requests a second, and what it does allow.
    ///
    /// No real client could fill a window or a bucket that is small beside the network's jitter.
    fn limit(&mut self, kind: &str, rate: f64, latency: f64, jitter: f64) -> (Value, f64) {
        if kind == "cap" {
            let amount = (rate * latency).max(self.spread(1.0, 10.0)).round();
            return (json!({"kind": kind, "amount": amount}), amount / latency);
        }
        let per = self.pick(&[1.0, 2.0, 10.0, 60.0], |per| {
            per >= 10.0 * jitter && (1.0..=MAX_AMOUNT).contains(&(rate * per))
        });
        let amount = (rate * per).round();
        let mut limit = json!({"kind": kind, "amount": amount, "per_ms": per * 1e3});
        if kind == "bucket" {
            let least = (1.9 + rate * jitter).floor();
            limit["burst"] = self.spread(least, 2.0 * amount).floor().into();
        }
        (limit, amount / per)
    }

    /// How the limit refuses, and what it tells.
    fn manners(&mut self, kind: &str, limit: &mut Value, policy: &mut &str) {
        limit["retry_after"] = (self.tag(&["hint", "silent"]) == "hint").into();
        if self.chance(0.1, "503") {
            limit["status"] = 503.into();
        }
        if kind != "cap" && self.chance(0.2, "counts") {
            limit["counts_refusals"] = true.into();
        }
        let dialects: &[_] = match kind {
            "cap" => &["ietf"],
            "bucket" => &["ietf", "x_ratelimit", "openai", "anthropic"],
            _ => &["ietf", "x_ratelimit"],
        };
        if limit["status"] == 503 || self.uniform() < 0.7 {
            return self.tags.push("unadvertised");
        }
        let dialect = self.tag(dialects);
        limit["advertise"] = dialect.into();
        if matches!(dialect, "openai" | "anthropic") {
            *policy = dialect;
        }
    }

    /// More than the limit allows.
    fn traffic(&mut self, calls: f64, rate: f64, latency: f64) -> Value {
        match self.tag(&["at-once", "pool", "pool", "stream"]) {
            "pool" => {
                let pool = (rate * latency).max(1.0) * self.spread(2.0, 50.0);
                json!({"calls": calls, "pool": pool.min(calls / 4.0).ceil()})
            }
            "stream" => {
                let spread = calls / rate / self.spread(1.3, 5.0);
                json!({"calls": calls, "spread_ms": (spread * 1e3).round()})
            }
            _ => json!({"calls": calls}),
        }
    }

    fn uniform(&mut self) -> f64 {
        f64::from(self.dice.next_u32()) / 2_f64.powi(32)
    }

    /// Evenly on a logarithmic scale.
    fn spread(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.uniform())
    }

    fn pick<T: Copy>(&mut self, all: &[T], fits: impl Fn(T) -> bool) -> T {
        let choices: Vec<_> = all.iter().filter(|&&choice| fits(choice)).collect();
        *choices[(self.uniform() * choices.len() as f64) as usize]
    }

    fn tag(&mut self, tags: &[&'static str]) -> &'static str {
        let tag = self.pick(tags, |_| true);
        self.tags.push(tag);
        tag
    }

    fn chance(&mut self, share: f64, tag: &'static str) -> bool {
        let happens = self.uniform() < share;
        self.tags.extend(happens.then_some(tag));
        happens
    }
}
