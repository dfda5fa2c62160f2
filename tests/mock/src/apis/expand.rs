//! The Expand API, with its times scaled down.

use std::collections::HashSet;
use std::time::Duration;

use redial::Now;
use redial::expand::{CaptureEvent, CaptureState, CaptureTimes, Timeline};
use serde_json::{Value, json};

use crate::API_KEY;
use crate::request::Request;
use crate::script::Api;
use crate::step::Step;
use crate::window::too_many_requests;

/// How many times faster than the real API the mock runs.
const SPEED: u32 = 500;

/// What happens to a fetch, in seconds of the real API's time.
type Events = &'static [(u64, CaptureEvent)];
const HEALTHY: Events = &[(1, CaptureEvent::WorkerStarted), (5, CaptureEvent::Result)];
const BUSY: Events = &[(151, CaptureEvent::ClassifiedQueueOnly)];
const SLOW: Events = &[(1, CaptureEvent::WorkerStarted), (151, CaptureEvent::ClassifiedOther)];

#[derive(Default)]
pub(crate) struct Expand {
    /// The `-once` URLs that have had their trouble.
    troubled: HashSet<String>,
    usage_was_read: bool,
    requests: u64,
}

impl Api for Expand {
    fn answer(&mut self, request: &Request, _: Duration) -> Step {
        self.requests += 1;
        let step = match (request.method.as_str(), request.path()) {
            _ if request.header("x-expand-api-key") != Some(API_KEY) => {
                let description = format!("Send the header x-expand-api-key: {API_KEY}");
                error(
                    401,
                    "AuthFailed",
                    json!({"reason": "InvalidApiKey", "description": description}),
                )
            }
            ("POST", "/v1/fetch") => {
                read_url(&request.body).map_or_else(invalid, |url| self.fetch(&url))
            }
            ("GET", "/v1/usage") => self.usage(),
            _ => Step::text(404, "the mock has only POST /v1/fetch and GET /v1/usage"),
        };
        step.header("x-expand-trace-id", format!("{:032x}", self.requests))
    }
}

impl Expand {
    fn fetch(&mut self, url: &str) -> Step {
        let page = url.split(['?', '#']).next().and_then(|path| path.splitn(4, '/').nth(3));
        let page = page.unwrap_or_default();
        let trouble = match page.strip_suffix("-once") {
            Some(trouble) if self.troubled.insert(url.into()) => trouble,
            _ => page,
        };
        match trouble {
            "busy" => capture(url, BUSY),
            "slow" => capture(url, SLOW),
            "throttled" => too_many_requests(60, Duration::from_secs(1)),
            "blocked" => error(403, "FetchBlocked", json!({"url": url})),
            "huge" => error(413, "FetchPageTooLarge", json!({"url": url})),
            "broken" => error(500, "InternalError", json!({})),
            "unreachable" => {
                error(502, "FetchNavigationFailed", json!({"url": url, "failureType": "dns"}))
            }
            "unavailable" => error(503, "ServiceUnavailable", json!({})),
            _ => capture(url, HEALTHY),
        }
    }

    /// The first read fails in the way that only an idempotent call may retry.
    fn usage(&mut self) -> Step {
        if std::mem::replace(&mut self.usage_was_read, true) {
            Step::json(200, json!({"requests": self.requests}))
        } else {
            Step::text(502, "Bad Gateway")
        }
    }
}

/// Plays `events` on the capture timeline, and answers when and as it ends.
fn capture(url: &str, events: Events) -> Step {
    let real = CaptureTimes::default();
    let times =
        CaptureTimes { work: real.work / SPEED, classification: real.classification / SPEED };
    let epoch = Now::from_nanos(0, 0);
    let mut timeline = Timeline::synchronous(times, epoch);
    let mut elapsed = Duration::ZERO;
    for &(seconds, event) in events {
        elapsed = Duration::from_secs(seconds) / SPEED;
        timeline.handle(event, epoch + elapsed);
    }
    let mut step = match timeline.poll(epoch + elapsed) {
        CaptureState::Done => Step::json(200, json!({"url": url, "markdown": "# Example Domain"})),
        CaptureState::TimedOut(timeout) => {
            let step = Step::json(timeout.status(), timeout.body(url));
            match timeout.retry_after() {
                Some(wait) => step.retry_after(wait / SPEED),
                None => step,
            }
        }
        state => unreachable!("the last event ends each capture, but left it {state:?}"),
    };
    step.delay_ms = elapsed.as_millis() as u64;
    step
}

/// The URL to fetch, or the issue with it.
fn read_url(body: &[u8]) -> Result<String, Value> {
    let issue = |tag, message| json!({"_tag": tag, "path": ["url"], "message": message});
    let body: Value = serde_json::from_slice(body)
        .map_err(|cause| json!({"_tag": "Type", "path": [], "message": cause.to_string()}))?;
    let url = body.get("url").ok_or_else(|| issue("Missing", "is missing"))?;
    let url = url.as_str().ok_or_else(|| issue("Type", "must be a string"))?;
    match url.split_once("://") {
        Some(("http" | "https", rest)) if !rest.is_empty() => Ok(url.into()),
        _ => Err(issue("Refinement", "must be an http or https URL")),
    }
}

fn invalid(issue: Value) -> Step {
    error(400, "HttpApiDecodeError", json!({"message": "Invalid request", "issues": [issue]}))
}

fn error(status: u16, tag: &str, mut fields: Value) -> Step {
    fields["_tag"] = tag.into();
    Step::json(status, fields)
}
