//! OpenAI's chat completions and Anthropic's messages, with their limits.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::request::Request;
use crate::script::Api;
use crate::step::Step;

const ANSWER: &str = "Hello.";
const ANSWER_TOKENS: u64 = 2;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    limit: Limit,
    models: BTreeMap<String, Limit>,
    minute_ms: NonZeroU64,
    work_ms: u64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    requests: NonZeroU64,
    tokens: NonZeroU64,
}

impl Default for Settings {
    fn default() -> Self {
        let some = |number| NonZeroU64::new(number).expect("it is not 0");
        let limit = Limit { requests: some(500), tokens: some(30_000) };
        Self { limit, models: BTreeMap::new(), minute_ms: some(60_000), work_ms: 0 }
    }
}

/// A request's body, as far as both vendors agree.
#[derive(Deserialize)]
struct Prompt {
    model: String,
    messages: Vec<Value>,
    stream: Option<bool>,
}

impl Prompt {
    fn tokens(&self) -> u64 {
        let length = |text: &Value| text.as_str().map_or(0, str::len);
        let bytes = self.messages.iter().map(|message| match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| length(&part["text"])).sum(),
            text => length(text),
        });
        bytes.sum::<usize>().div_ceil(4) as u64
    }
}

pub(crate) struct Models {
    settings: Settings,
    models: BTreeMap<String, Model>,
    bodies: HashSet<Vec<u8>>,
}

struct Model {
    requests: Bucket,
    tokens: Bucket,
    tally: Tally,
}

#[derive(Default, Serialize)]
struct Tally {
    accepted: u64,
    refused: u64,
    refused_again: u64,
}

enum Refusal {
    TooLarge,
    Requests(Duration),
    Tokens(Duration),
}

impl Models {
    pub fn new(settings: Settings) -> Self {
        Self { settings, models: BTreeMap::new(), bodies: HashSet::new() }
    }
}

impl Api for Models {
    fn answer(&mut self, request: &Request, now: Duration) -> Step {
        let vendor = match (request.method.as_str(), request.path()) {
            ("POST", "/v1/chat/completions") => openai,
            ("POST", "/v1/messages") => anthropic,
            _ => return Step::text(404, "the mock has POST /v1/chat/completions and /v1/messages"),
        };
        let prompt: Prompt = match serde_json::from_slice(&request.body) {
            Ok(prompt) => prompt,
            Err(error) => return Step::json(400, json!({"error": {"message": error.to_string()}})),
        };
        let is_retry = !self.bodies.insert(request.body.clone());
        let model = (self.models.entry(prompt.model.clone()))
            .or_insert_with(|| Model::new(&self.settings, &prompt.model));
        model.requests.refill(now);
        model.tokens.refill(now);

        let mut step = vendor(&prompt, model);
        if step.status() == Some(200) {
            step.delay_ms = self.settings.work_ms;
        } else {
            model.tally.refused += 1;
            model.tally.refused_again += u64::from(is_retry);
        }
        step.dated()
    }

    fn report(&self) -> Option<Value> {
        Some(self.models.iter().map(|(name, model)| (name, json!(model.tally))).collect())
    }
}

impl Model {
    fn new(settings: &Settings, name: &str) -> Self {
        let limit = settings.models.get(name).unwrap_or(&settings.limit);
        let minute = Duration::from_millis(settings.minute_ms.get());
        Self {
            requests: Bucket::new(limit.requests.get(), minute),
            tokens: Bucket::new(limit.tokens.get(), minute),
            tally: Tally::default(),
        }
    }

    fn admit(&mut self, tokens: u64) -> Result<(), Refusal> {
        if tokens > self.tokens.size {
            return Err(Refusal::TooLarge);
        }
        match (self.requests.wait_for(1), self.tokens.wait_for(tokens)) {
            (Duration::ZERO, Duration::ZERO) => {}
            (Duration::ZERO, wait) => return Err(Refusal::Tokens(wait)),
            (wait, _) => return Err(Refusal::Requests(wait)),
        }
        self.requests.take(1);
        self.tokens.take(tokens);
        self.tally.accepted += 1;
        Ok(())
    }
}

/// A token bucket that refills in a minute.
struct Bucket {
    size: u64,
    minute: Duration,
    full_at: Duration,
    /// As of the last `refill`.
    until_full: Duration,
}

impl Bucket {
    fn new(size: u64, minute: Duration) -> Self {
        Self { size, minute, full_at: Duration::ZERO, until_full: Duration::ZERO }
    }

    fn refill(&mut self, now: Duration) {
        self.full_at = self.full_at.max(now);
        self.until_full = self.full_at - now;
    }

    fn take(&mut self, amount: u64) {
        self.full_at += self.time_for(amount);
        self.until_full += self.time_for(amount);
    }

    /// How long until it holds `amount`.
    fn wait_for(&self, amount: u64) -> Duration {
        (self.until_full + self.time_for(amount)).saturating_sub(self.minute)
    }

    fn remaining(&self) -> u64 {
        let spent =
            (self.until_full.as_nanos() * u128::from(self.size)).div_ceil(self.minute.as_nanos());
        self.size.saturating_sub(spent as u64)
    }

    fn time_for(&self, amount: u64) -> Duration {
        let nanos = self.minute.as_nanos() * u128::from(amount) / u128::from(self.size);
        Duration::from_nanos(nanos as u64)
    }
}

fn openai(prompt: &Prompt, model: &mut Model) -> Step {
    let mut step = match model.admit(prompt.tokens()) {
        Ok(()) => completion(prompt),
        Err(refusal) => {
            // A refusal counts as a request, where there is one left.
            if model.requests.wait_for(1).is_zero() {
                model.requests.take(1);
            }
            too_many(&prompt.model, refusal)
        }
    };
    for (name, bucket) in [("requests", &model.requests), ("tokens", &model.tokens)] {
        step = step
            .header(&format!("x-ratelimit-limit-{name}"), bucket.size)
            .header(&format!("x-ratelimit-remaining-{name}"), bucket.remaining())
            .header(&format!("x-ratelimit-reset-{name}"), duration(bucket.until_full));
    }
    step
}

fn completion(prompt: &Prompt) -> Step {
    let message = json!({"role": "assistant", "content": ANSWER});
    let mut body = json!({"id": "chatcmpl-1", "created": 1, "model": prompt.model});
    if prompt.stream == Some(true) {
        body["object"] = "chat.completion.chunk".into();
        body["choices"] = json!([{"index": 0, "delta": message, "finish_reason": "stop"}]);
        let events = format!("data: {body}\n\ndata: [DONE]\n\n");
        return Step::text(200, events).header("content-type", "text/event-stream");
    }
    body["object"] = "chat.completion".into();
    body["choices"] = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
    body["usage"] = json!({
        "prompt_tokens": prompt.tokens(),
        "completion_tokens": ANSWER_TOKENS,
        "total_tokens": prompt.tokens() + ANSWER_TOKENS,
    });
    Step::json(200, body)
}

fn too_many(model: &str, refusal: Refusal) -> Step {
    let reached = |limit, wait| {
        let wait = duration(wait);
        format!("Rate limit reached for {model} on {limit} per min. Please try again in {wait}.")
    };
    let (kind, message) = match refusal {
        Refusal::Requests(wait) => ("requests", reached("requests", wait)),
        Refusal::Tokens(wait) => ("tokens", reached("tokens", wait)),
        Refusal::TooLarge => (
            "tokens",
            format!("Request too large for {model}. The input or output tokens must be reduced."),
        ),
    };
    let error =
        json!({"message": message, "type": kind, "param": null, "code": "rate_limit_exceeded"});
    Step::json(429, json!({"error": error}))
}

/// As Go prints it, to the millisecond: `0s`, `300ms`, `1.5s`, `1m0s`.
fn duration(time: Duration) -> String {
    let millis = time.as_millis();
    let (minutes, seconds) = (millis / 60_000, (millis % 60_000) as f64 / 1000.0);
    match millis {
        1..1000 => format!("{millis}ms"),
        60_000.. => format!("{minutes}m{seconds}s"),
        _ => format!("{seconds}s"),
    }
}

fn anthropic(prompt: &Prompt, model: &mut Model) -> Step {
    let too_many = |limit| {
        let message = format!("This request would exceed your rate limit of {limit} per minute.");
        let error = json!({"type": "rate_limit_error", "message": message});
        Step::json(429, json!({"type": "error", "error": error}))
    };
    let mut step = match model.admit(prompt.tokens()) {
        Ok(()) => message(prompt),
        Err(Refusal::Requests(wait)) => too_many("requests").retry_after(wait),
        Err(Refusal::Tokens(wait)) => too_many("input tokens").retry_after(wait),
        Err(Refusal::TooLarge) => too_many("input tokens"),
    };
    // The API rounds tokens to the nearest thousand, and cuts times to whole seconds.
    for (name, bucket, unit) in
        [("requests", &model.requests, 1), ("input-tokens", &model.tokens, 1000)]
    {
        let remaining = (bucket.remaining() + unit / 2) / unit * unit;
        let reset = humantime::format_rfc3339_seconds(SystemTime::now() + bucket.until_full);
        step = step
            .header(&format!("anthropic-ratelimit-{name}-limit"), bucket.size)
            .header(&format!("anthropic-ratelimit-{name}-remaining"), remaining)
            .header(&format!("anthropic-ratelimit-{name}-reset"), reset);
    }
    step
}

fn message(prompt: &Prompt) -> Step {
    let body = json!({
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": prompt.model,
        "content": [{"type": "text", "text": ANSWER}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": prompt.tokens(), "output_tokens": ANSWER_TOKENS},
    });
    Step::json(200, body)
}
