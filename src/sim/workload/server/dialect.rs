//! How servers word a limit: in the headers of every response, and in a refusal.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::limiter::{Gauge, Limiter, Room};
use crate::sim::agenda::DEFAULT_START;
use crate::sim::workload::answer::{HeaderList, Response, whole_seconds};
use crate::sim::workload::plan::{Dialect, Kind, Limit, RetryAfter};

/// A cap can't tell when a request will end.
const HINT_OF_A_CAP: Duration = Duration::from_secs(1);

/// The headers for a request that arrives `at`. Like middleware, the server writes them then,
/// however long the work takes.
pub fn advertise<'a>(limiters: impl Iterator<Item = &'a Limiter<'a>>, at: Duration) -> HeaderList {
    let mut headers = HeaderList::new();
    for (index, limiter) in limiters.enumerate() {
        let limit = limiter.limit;
        let Some(dialect) = limit.advertise else { continue };
        let Gauge { remaining, until_more, until_full } = limiter.gauge();
        let mut add = |prefix: &str, suffix: &str, remaining: u64, reset: String| {
            let values = [limit.size(at).to_string(), remaining.to_string(), reset];
            let names =
                ["limit", "remaining", "reset"].map(|name| [prefix, "-", name, suffix].concat());
            headers.extend(names.into_iter().zip(values));
        };
        match dialect {
            Dialect::Ietf => headers.extend(ietf(index, limit, remaining, until_more, at)),
            Dialect::XRatelimit => {
                add("x-ratelimit", "", remaining, whole_seconds(unix(at + until_more)).to_string());
            }
            Dialect::Openai => {
                let suffix = if limit.counts_cost { "-tokens" } else { "-requests" };
                add("x-ratelimit", suffix, remaining, go_duration(until_full));
            }
            Dialect::Anthropic if limit.counts_cost => {
                let rounded = (remaining + 500) / 1_000 * 1_000;
                add("anthropic-ratelimit-input-tokens", "", rounded, rfc3339(at + until_full));
            }
            Dialect::Anthropic => {
                add("anthropic-ratelimit-requests", "", remaining, rfc3339(at + until_full));
            }
            Dialect::Expand => {}
        }
    }
    headers
}

/// The response to a request for which `limit` has no room.
pub fn refusal(limit: &Limit, room: Room, at: Duration) -> Response {
    let hint = match (limit.retry_after, room) {
        (RetryAfter::Absent, _) | (_, Room::Now | Room::Never) => None,
        (RetryAfter::Always(wait), _) | (RetryAfter::UntilRoom, Room::In(wait)) => Some(wait),
        (RetryAfter::UntilRoom, Room::WhenOneEnds) => Some(HINT_OF_A_CAP),
    };
    let body = match limit.advertise {
        _ if limit.status != 429 => String::new(),
        Some(Dialect::Openai) => {
            let unit = if limit.counts_cost { "tokens" } else { "requests" };
            let message = match room {
                Room::Never => "Request too large. The input or output tokens must be reduced.",
                _ => "Rate limit reached.",
            };
            format!(
                r#"{{"error":{{"message":"{message}","type":"{unit}","code":"rate_limit_exceeded"}}}}"#
            )
        }
        Some(Dialect::Anthropic) => {
            r#"{"type":"error","error":{"type":"rate_limit_error"}}"#.into()
        }
        Some(Dialect::Expand) => {
            let hint = hint.map(|wait| format!(r#","retryAfterSeconds":{}"#, whole_seconds(wait)));
            let (most, hint) = (limit.amount(at), hint.unwrap_or_default());
            format!(r#"{{"_tag":"FetchConcurrencyLimitExceeded","maxConcurrency":{most}{hint}}}"#)
        }
        _ => r#"{"_tag":"TooManyRequests"}"#.into(),
    };
    Response::new(limit.status, hint, body)
}

/// The `Date` of a response that leaves `at`.
pub fn date(at: Duration) -> String {
    httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + unix(at))
}

fn ietf(
    name: usize,
    limit: &Limit,
    remaining: u64,
    until_more: Duration,
    at: Duration,
) -> [(String, String); 2] {
    let mut policy = format!(r#""limit{name}";q={}"#, limit.amount(at));
    let mut state = format!(r#""limit{name}";r={remaining}"#);
    if limit.kind == Kind::Cap {
        policy += r#";qu="concurrent-requests""#;
    } else {
        state += &format!(";t={}", whole_seconds(until_more));
        if limit.per.subsec_nanos() == 0 {
            policy += &format!(";w={}", limit.per.as_secs());
        }
    }
    [("ratelimit-policy".into(), policy), ("ratelimit".into(), state)]
}

/// Such as `0s`, `120ms` and `1m12.5s`, with the milliseconds rounded down.
fn go_duration(time: Duration) -> String {
    let millis = time.as_millis();
    let seconds = (millis % 60_000) as f64 / 1e3;
    match (millis / 3_600_000, millis / 60_000 % 60) {
        (0, 0) if (1..1_000).contains(&millis) => format!("{millis}ms"),
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m{seconds}s"),
        (hours, minutes) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

/// With the fraction of a second cut off.
fn rfc3339(at: Duration) -> String {
    Timestamp::from_second(unix(at).as_secs() as i64).unwrap_or(Timestamp::MAX).to_string()
}

fn unix(at: Duration) -> Duration {
    Duration::from_nanos(DEFAULT_START as u64) + at
}
