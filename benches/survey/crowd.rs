//! A batch that meets a limit, sometimes with noise, or with bystanders beside it.

use serde_json::{Value, json};

use crate::draw::{Draw, Drawn, round_trip};
use crate::targets::{LOOSE, TIGHT, Target};

const MAX_AMOUNT: f64 = 5_000.0;

pub fn draw(number: u64) -> Drawn {
    let mut draw = Draw::new(number, "crowd");
    let kind = draw.tag(&["sliding", "fixed", "bucket", "bucket", "cap"]);
    let rate = draw.spread(1.0 / 60.0, 5_000.0);
    let (network, work) = draw.latency(rate);
    let (latency, jitter) = (round_trip(network, work), f64::from(network[1] - network[0]) / 1e3);
    let (mut limit, rate) = draw.limit(kind, rate, latency, jitter);
    let size = limit.get("burst").unwrap_or(&limit["amount"]).as_f64().unwrap();
    // The limit binds for ten of its windows, or more.
    let calls = (10.0 * size).max(15.0 * rate).max(10.0 * latency * rate).max(600.0).round();
    let policy = match draw.manners(kind, &mut limit) {
        vendor @ ("openai" | "anthropic") => vendor,
        // Its own limit of 60 a minute must not be the one that binds.
        "unadvertised" if rate < 0.2 && limit["status"] != 503 && draw.uniform() < 0.3 => "expand",
        _ => "http",
    };

    let (mut processes, mut hidden, mut incidents) = (1, None, Vec::new());
    if draw.chance(0.1, "changes") {
        let amount = (limit["amount"].as_f64().unwrap() * draw.spread(0.25, 4.0)).ceil();
        limit["changes"] = json!([{"at_ms": (calls / rate * 400.0).round(), "amount": amount}]);
    } else if kind != "cap" && draw.chance(0.1, "and-cap") {
        let amount = (rate * latency * draw.spread(0.5, 3.0)).ceil();
        hidden = Some(json!({"kind": "cap", "amount": amount, "retry_after": false}));
    } else if draw.chance(0.1, "shared") {
        processes = draw.pick(&[2, 4], |_| true);
    } else if draw.chance(0.15, "and-noise") {
        let status = draw.pick(&[429, 502, 503], |_| true);
        incidents
            .push(json!({"status": status, "share": draw.spread(0.002, 0.03), "only": "/batch/"}));
    }
    let mut limits: Vec<_> = [limit].into_iter().chain(hidden).collect();
    limits.iter_mut().for_each(|limit| limit["only"] = "/batch/".into());

    let is_get = limits[0]["status"] == 503 || !incidents.is_empty();
    let mut traffic = vec![draw.batch(calls, rate, latency)];
    traffic[0]["request"] = draw.routes(if is_get { "GET /batch" } else { "POST /batch" }).into();
    traffic[0]["troubled"] = true.into();
    if policy == "http" && draw.chance(0.25, "bystanders") {
        let request = match draw.tag(&["same-origin", "same-origin", "other-origin"]) {
            "same-origin" => "GET /status/{n}",
            _ => "GET https://other.example.test/status/{n}",
        };
        // They end before the batch does, even if its limit rises.
        traffic.push(
            json!({"calls": 200, "spread_ms": (calls / rate * 400.0).round(), "request": request}),
        );
    }

    let has = |tag| draw.tags.contains(&tag);
    let is_hard =
        ["counts", "changes", "and-cap", "shared", "and-noise", "503", "cap"].into_iter().any(has)
            || has("silent") && has("unadvertised");
    let target = if is_hard { LOOSE } else { TIGHT };
    let floor = limits.iter().find(|limit| limit["kind"] == "cap").map_or(1.0, |cap| {
        let (cap, most) =
            (cap["amount"].as_f64().unwrap(), if kind == "cap" { f64::INFINITY } else { rate });
        most.min(cap / round_trip([0, 0], work)) / most.min(cap / latency)
    });
    let json = json!({
        "traffic": traffic,
        "processes": processes,
        "network_ms": network,
        "server": {"limits": limits, "fetch_ms": work},
        "incidents": incidents,
    });
    draw.finish(
        json,
        policy,
        Some((Target { troubled_finished: target.finished, ..target }, floor)),
    )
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

    /// Chooses how the limit refuses, and returns how it is advertised.
    fn manners(&mut self, kind: &str, limit: &mut Value) -> &'static str {
        limit["retry_after"] = (self.tag(&["hint", "silent"]) == "hint").into();
        if self.chance(0.1, "503") {
            limit["status"] = 503.into();
        }
        if kind != "cap" && self.chance(0.2, "counts") {
            limit["counts_refusals"] = true.into();
        }
        if limit["status"] == 503 || self.uniform() < 0.7 {
            return self.tag(&["unadvertised"]);
        }
        let dialects = ["ietf", "x_ratelimit", "openai", "anthropic"];
        let dialect = self.pick(&dialects, |dialect| match kind {
            "cap" => dialect == "ietf",
            _ => kind == "bucket" || dialects[..2].contains(&dialect),
        });
        limit["advertise"] = dialect.into();
        self.tags.push("advertised");
        dialect
    }

    /// More than the limit allows.
    fn batch(&mut self, calls: f64, rate: f64, latency: f64) -> Value {
        match self.tag(&["at-once", "pool", "pool", "stream"]) {
            "pool" => {
                let pool = (rate * latency).max(1.0) * self.spread(2.0, 50.0);
                json!({"calls": calls, "pool": pool.min(calls / 4.0).ceil()})
            }
            "stream" => {
                json!({"calls": calls, "spread_ms": (calls / rate / self.spread(1.3, 5.0) * 1e3).round()})
            }
            _ => json!({"calls": calls}),
        }
    }
}
