//! Which request gets which answer.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::request::Request;
use crate::script::{API, Scripts};
use crate::step::Step;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    requests: usize,
    per_ms: u64,
}

pub(crate) fn answer(
    scripts: &mut Scripts,
    request: &Request,
    connection: u64,
    now: Duration,
) -> Step {
    let path = request.path.trim_start_matches('/');
    let (route, name) = path.split_once('/').unwrap_or((path, ""));
    let accepted = |result: serde_json::Result<()>| {
        Some(result.map_or_else(|error| Step::text(400, error), |()| Step::text(200, "")))
    };
    let step = match (request.method.as_str(), route) {
        ("PUT", "script") => accepted(
            serde_json::from_slice(&request.body).map(|steps| scripts.named(name).play(steps)),
        ),
        ("PUT", "limit") => accepted(serde_json::from_slice(&request.body).map(|limit: Limit| {
            scripts.named(name).limit(limit.requests, Duration::from_millis(limit.per_ms));
        })),
        ("GET", "arrivals") => scripts.get(name).map(|it| Step::json(200, json!(it.arrivals))),
        ("GET", "count") => scripts.get(name).map(|it| Step::text(200, it.arrivals.len())),
        (_, "run") => scripts.get(name).map(|it| it.answer(request, connection, now)),
        (_, API) => scripts.get(API).map(|it| it.answer(request, connection, now)),
        _ => None,
    };
    step.unwrap_or_else(|| Step::text(404, "the mock has no such route or script"))
}
