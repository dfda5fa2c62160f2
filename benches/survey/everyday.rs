//! A service's traffic, which meets trouble that has little to do with its own rate.

use serde_json::{Value, json};

use crate::draw::{Draw, Drawn};

#[rustfmt::skip]
const TROUBLES: [&str; 11] = [
    "noise", "noise", "bad-route", "bad-route", "bad-origin", "route-limit", "spell", "spell",
    "walled", "near-limit", "replicas",
];

pub fn draw(number: u64) -> Drawn {
    let mut draw = Draw::new(number, "everyday");
    let trouble = draw.tag(&TROUBLES);
    let rate = draw.spread(0.02, 200.0);
    let (network, work) = draw.latency(rate);
    let calls = (rate * 300.0).clamp(300.0, 2_000.0).round();
    let length_ms = (calls / rate * 1e3).round();
    let together = if draw.chance(0.2, "bursts") { draw.spread(3.0, 30.0).round() } else { 1.0 };
    let routes = draw.routes("GET /v1");
    let stream = |calls: f64, at_ms: f64, for_ms: f64, request: &[String], troubled: bool| {
        json!({
            "calls": calls.ceil(), "at_ms": at_ms, "spread_ms": for_ms, "together": together,
            "request": request, "troubled": troubled,
        })
    };
    let mut traffic = vec![stream(calls, 0.0, length_ms, &routes, false)];
    let (mut limits, mut incidents, mut replicas) = (Vec::new(), Vec::new(), 1);

    match trouble {
        "noise" => {
            incidents.push(draw.incident());
            incidents[0]["share"] = draw.spread(0.005, 0.3).into();
        }
        "bad-route" | "bad-origin" | "route-limit" => {
            let bad = if trouble == "bad-origin" { "https://bad.example.test" } else { "/v1/bad" };
            let path = draw.pick(&["{n}", "{name}", "report"], |_| true);
            let bad_calls = calls * draw.spread(0.02, 1.0);
            traffic.push(stream(bad_calls, 0.0, length_ms, &[format!("GET {bad}/{path}")], true));
            if trouble == "route-limit" {
                let allowed = bad_calls / calls * rate / draw.spread(1.2, 6.0);
                limits.push(draw.usual_limit(allowed));
                limits[0]["only"] = bad.into();
            } else {
                incidents.push(draw.incident());
                incidents[0]["only"] = bad.into();
                if draw.chance(0.3, "partly") {
                    incidents[0]["share"] = draw.spread(0.3, 0.9).into();
                }
            }
        }
        "spell" => {
            let (at, length) =
                ((length_ms / 5.0).round(), draw.spread(2e3, 6e5).min(length_ms).round());
            // Calls are troubled from just before the spell until half a minute after it.
            let (from, until) = ((at - 1e3).max(0.0), at + length + 3e4);
            let during = (rate * (until - from) / 1e3).min(calls);
            traffic = vec![
                stream(calls / 5.0, 0.0, from, &routes, false),
                stream(during, from, until - from, &routes, true),
                stream(calls * 0.8, until, length_ms * 0.8, &routes, false),
            ];
            incidents.push(draw.incident());
            (incidents[0]["at_ms"], incidents[0]["for_ms"]) = (at.into(), length.into());
        }
        "walled" => {
            let few = draw.spread(5.0, 300.0);
            traffic = vec![stream(few, 0.0, (few / rate * 1e3).round(), &routes, true)];
            incidents.push(draw.incident());
        }
        _ => {
            replicas = if trouble == "replicas" { draw.pick(&[2, 4, 8], |_| true) } else { 1 };
            // Each window or bucket has room for a burst, and for chance.
            let allowed =
                (rate / f64::from(replicas)).max(together / 30.0).max(0.2) * draw.spread(1.3, 4.0);
            limits.push(draw.usual_limit(allowed));
        }
    }
    // Under `expand`, its own limit of 60 a minute must not be the one that binds.
    let policy = draw.pick(&["http", "http", "http", "http", "openai", "expand"], |policy| {
        policy != "expand" || rate < 0.2 && together == 1.0
    });
    let json = json!({
        "traffic": traffic,
        "network_ms": network,
        "server": {"limits": limits, "fetch_ms": work, "replicas": replicas},
        "incidents": incidents,
    });
    draw.finish(json, policy, None)
}

impl Draw {
    fn incident(&mut self) -> Value {
        let status = match self.tag(&[
            "gives-429",
            "gives-429",
            "gives-500",
            "gives-502",
            "gives-503",
            "offline",
        ]) {
            "offline" => return json!({"kind": "refused"}),
            tag => tag["gives-".len()..].parse::<u16>().unwrap(),
        };
        let mut incident = json!({"status": status});
        if matches!(status, 429 | 503) && self.tag(&["hint", "silent"]) == "hint" {
            incident["retry_after"] = (self.pick(&[1, 2, 5, 10, 30, 60], |_| true) * 1_000).into();
        }
        incident
    }

    /// About `rate` requests a second.
    fn usual_limit(&mut self, rate: f64) -> Value {
        let per = self.pick(&[1.0, 10.0, 60.0], |per| per == 60.0 || rate * per >= 10.0);
        let mut limit = json!({
            "kind": self.tag(&["sliding", "fixed", "bucket"]),
            "amount": (rate * per).ceil(),
            "per_ms": per * 1e3,
            "retry_after": self.tag(&["hint", "hint", "silent"]) == "hint",
        });
        if self.tag(&["advertised", "unadvertised"]) == "advertised" {
            limit["advertise"] = self.pick(&["ietf", "x_ratelimit"], |_| true).into();
        }
        limit
    }
}
