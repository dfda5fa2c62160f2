//! What an untuned policy must achieve on each built-in workload. The survey prints the same rows.

/// Bounds on the means over seeds.
#[derive(Clone, Copy)]
pub struct Target {
    /// The least share of the healthy calls that finish.
    pub finished: f64,
    /// The same for the troubled calls.
    pub troubled_finished: f64,
    /// The most seconds that any troubled call takes.
    pub troubled_seconds: f64,
    /// The most time, over the ideal.
    pub time: f64,
    pub seconds: f64,
    /// The most refusals for each call, after the opening wave.
    pub refusals: f64,
    /// The most seconds that a healthy call waits for its first send.
    pub wait: f64,
}

pub const NONE: Target = Target {
    finished: 0.0,
    troubled_finished: 0.0,
    troubled_seconds: f64::INFINITY,
    time: f64::INFINITY,
    seconds: f64::INFINITY,
    refusals: f64::INFINITY,
    wait: f64::INFINITY,
};
const FINISH: Target = Target { finished: 0.999, ..NONE };
const PROMPT: Target = Target { time: 1.15, ..FINISH };
/// Where the server is some help.
pub const TIGHT: Target = Target { refusals: 0.02, ..PROMPT };
/// Where it is none.
pub const LOOSE: Target = Target { time: 1.35, refusals: 0.04, ..FINISH };
const UNHARMED: Target = Target { wait: 0.05, ..FINISH };
const ALL_TROUBLED_FINISH: Target = Target { troubled_finished: 1.0, ..NONE };

/// Each is run both described and undescribed.
pub const CROWDS: &[(&str, Target)] = &[
    ("window", TIGHT),
    ("window-pool", TIGHT),
    ("window-silent", LOOSE),
    ("long-window", Target { finished: 1.0, ..NONE }),
    ("strict", LOOSE),
    ("lower", TIGHT),
    ("shared", LOOSE),
    ("bucket", TIGHT),
    ("bucket-silent", TIGHT),
    ("bucket-tight", LOOSE),
    ("bucket-503", Target { finished: 0.995, ..LOOSE }),
    ("bucket-slow", LOOSE),
    ("bucket-slow-503", Target { finished: 0.99, refusals: 0.1, ..LOOSE }),
    ("bucket-small", Target { time: 2.0, ..TIGHT }),
    ("bucket-quota", Target { time: 1.5, ..TIGHT }),
    ("window-spent", TIGHT),
    ("five-routes", TIGHT),
    ("names", TIGHT),
    ("changing", LOOSE),
    ("advertised", TIGHT),
    ("llm", TIGHT),
    ("tokens", TIGHT),
    ("tokens-anthropic", TIGHT),
    ("cap", LOOSE),
    ("cap-told", TIGHT),
    ("swamped", Target { finished: 0.95, ..PROMPT }),
    ("blip", Target { seconds: 1.6, ..FINISH }),
    ("restart", PROMPT),
    ("outage-backlog", PROMPT),
    ("stuck-backlog", Target { finished: 0.8, ..PROMPT }),
    ("healthy", UNHARMED),
    ("flaky", UNHARMED),
    ("bad-route", UNHARMED),
    ("stray-429", UNHARMED),
    ("bad-route-503", Target { wait: 1.0, ..FINISH }),
    ("bad-site", Target { wait: 30.0, ..FINISH }),
    ("half-refused", Target { finished: 0.87, wait: 10.0, ..NONE }),
    ("random-long-hint", Target { wait: 30.0, ..FINISH }),
];

/// Each must also be no worse than the plain loop.
pub const EVERYDAY: &[(&str, Target)] = &[
    ("walled", NONE),
    ("walled-hinted", NONE),
    ("offline", NONE),
    ("route-429", NONE),
    ("route-429-hinted", NONE),
    ("route-long-hint", NONE),
    ("route-503", NONE),
    ("route-limit", ALL_TROUBLED_FINISH),
    ("route-advertised", ALL_TROUBLED_FINISH),
    ("two-limits", ALL_TROUBLED_FINISH),
    ("route-and-noise", NONE),
    ("one-item", NONE),
    ("random-429", NONE),
    ("random-429-hinted", NONE),
    ("random-429-one-path", NONE),
    ("random-502", NONE),
    ("random-503", NONE),
    ("random-529", NONE),
    ("bad-spell", Target { troubled_seconds: 150.0, ..NONE }),
    ("fan-outs", NONE),
    ("replicas", NONE),
    ("replicas-busy", NONE),
];
