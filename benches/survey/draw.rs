//! Dice that remember, as tags, what they chose.

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{Rng, SeedableRng};
use serde_json::Value;

use crate::targets::Target;

/// The network each way and the work, as ranges of milliseconds.
const LATENCIES: [(&str, [u32; 2], [u32; 2]); 5] = [
    ("local", [1, 3], [1, 10]),
    ("fast", [5, 20], [20, 100]),
    ("medium", [20, 80], [100, 800]),
    ("slow", [20, 300], [1_000, 5_000]),
    ("llm", [20, 300], [2_000, 20_000]),
];
/// This bounds the number of calls, and so the time that a survey takes.
const MAX_IN_FLIGHT: f64 = 1_000.0;

/// A server and its traffic.
pub struct Drawn {
    /// A workload document.
    pub json: Value,
    pub tags: Vec<&'static str>,
    /// For a crowd: its target, and the least time over the ideal of a client that learns of a free
    /// slot only from a reply.
    pub crowd: Option<(Target, f64)>,
}

pub struct Draw {
    dice: Pcg64Mcg,
    pub tags: Vec<&'static str>,
}

/// The mean seconds from a send to its reply.
pub fn round_trip(network: [u32; 2], work: [u32; 2]) -> f64 {
    (f64::from(network[0] + network[1]) + f64::from(work[0] + work[1]) / 2.0) / 1e3
}

impl Draw {
    pub fn new(number: u64, family: &'static str) -> Self {
        Self { dice: Pcg64Mcg::seed_from_u64(number), tags: vec![family] }
    }

    /// The network and the work, for this many requests a second.
    pub fn latency(&mut self, rate: f64) -> ([u32; 2], [u32; 2]) {
        let (speed, network, work) = self.pick(&LATENCIES, |(_, network, work)| {
            rate * round_trip(network, work) <= MAX_IN_FLIGHT
        });
        let pace = match rate {
            ..1.0 => "under-1/s",
            ..100.0 => "under-100/s",
            _ => "over-100/s",
        };
        self.tags.extend([speed, pace]);
        (network, work)
    }

    /// Requests under `base`, which is a method and the start of a URL.
    pub fn routes(&mut self, base: &str) -> Vec<String> {
        let paths: &[_] = match self.tag(&["items", "items", "five-routes", "names", "one-path"]) {
            "items" => &["items/{n}"],
            "five-routes" => {
                &["users/{n}", "orders/{n}", "orders/{n}/lines", "search", "carts/{n}"]
            }
            "names" => &["packages/{name}"],
            _ => &["graphql"],
        };
        paths.iter().map(|path| format!("{base}/{path}")).collect()
    }

    /// Chooses whether the calls are described, and writes the policy and the description.
    pub fn finish(
        mut self,
        mut json: Value,
        policy: &'static str,
        crowd: Option<(Target, f64)>,
    ) -> Drawn {
        let is_described = self.uniform() < 0.8;
        let traffic = json["traffic"].as_array().unwrap();
        let calls: f64 = traffic.iter().filter_map(|entry| entry["calls"].as_f64()).sum();
        self.tags.extend([
            policy,
            if is_described { "described" } else { "undescribed" },
            // Where routes are off, a throttle pauses every call of its scope, by design.
            if is_described && policy == "http" { "routes-on" } else { "routes-off" },
            if calls <= 5_000.0 { "small" } else { "large" },
        ]);
        json["policy"] = policy.into();
        json["described"] = is_described.into();
        json["description"] = self.tags.join(" ").into();
        Drawn { json, tags: self.tags, crowd }
    }

    pub fn uniform(&mut self) -> f64 {
        f64::from(self.dice.next_u32()) / 2_f64.powi(32)
    }

    /// Evenly on a logarithmic scale.
    pub fn spread(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.uniform())
    }

    pub fn pick<T: Copy>(&mut self, all: &[T], fits: impl Fn(T) -> bool) -> T {
        let choices: Vec<_> = all.iter().filter(|&&choice| fits(choice)).collect();
        *choices[(self.uniform() * choices.len() as f64) as usize]
    }

    pub fn tag(&mut self, tags: &[&'static str]) -> &'static str {
        let tag = self.pick(tags, |_| true);
        self.tags.push(tag);
        tag
    }

    pub fn chance(&mut self, share: f64, tag: &'static str) -> bool {
        let happens = self.uniform() < share;
        self.tags.extend(happens.then_some(tag));
        happens
    }
}
