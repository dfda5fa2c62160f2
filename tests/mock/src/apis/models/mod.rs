//! The limits of the model APIs. Each vendor's module has its replies.

mod anthropic;
mod bucket;
mod openai;

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU64;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use self::bucket::Bucket;
use super::{Api, dated};
use crate::request::Request;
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
    /// The bodies of the opening wave, or `None` once one has come again.
    opening: Option<HashSet<Vec<u8>>>,
}

struct Model {
    requests: Bucket,
    tokens: Bucket,
    first_arrival: Duration,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    accepted: u64,
    accepted_tokens: u64,
    last_accepted: Duration,
    refused: u64,
    refused_late: u64,
}

enum Refusal {
    TooLarge,
    Requests(Duration),
    Tokens(Duration),
}

impl Models {
    pub fn new(settings: Settings) -> Self {
        Self { settings, models: BTreeMap::new(), opening: Some(HashSet::new()) }
    }
}

impl Api for Models {
    fn answer(&mut self, request: &Request, now: Duration) -> Step {
        let vendor = match (request.method.as_str(), request.path()) {
            ("POST", "/v1/chat/completions") => openai::answer,
            ("POST", "/v1/messages") => anthropic::answer,
            _ => return Step::text(404, "the mock has POST /v1/chat/completions and /v1/messages"),
        };
        let prompt: Prompt = match serde_json::from_slice(&request.body) {
            Ok(prompt) => prompt,
            Err(error) => return Step::json(400, json!({"error": {"message": error.to_string()}})),
        };
        self.opening.take_if(|seen| !seen.insert(request.body.clone()));
        let model = (self.models.entry(prompt.model.clone()))
            .or_insert_with(|| Model::new(&self.settings, &prompt.model, now));
        model.requests.refill(now);
        model.tokens.refill(now);

        let mut step = vendor(&prompt, model);
        if step.status() == Some(200) {
            model.tally.last_accepted = now;
            step.delay_ms = self.settings.work_ms;
        } else {
            model.tally.refused += 1;
            model.tally.refused_late += u64::from(self.opening.is_none());
        }
        dated(step)
    }

    fn report(&self) -> Option<Value> {
        let with_work = |time: Duration| time.as_millis() as u64 + self.settings.work_ms;
        let reports = self.models.iter().map(|(name, model)| {
            let tally = &model.tally;
            let ideal = (model.requests.least_time(tally.accepted))
                .max(model.tokens.least_time(tally.accepted_tokens));
            let report = json!({
                "accepted": tally.accepted,
                "refused": tally.refused,
                "refused_late": tally.refused_late,
                "ms": with_work(tally.last_accepted.saturating_sub(model.first_arrival)),
                "ideal_ms": with_work(ideal),
            });
            (name.clone(), report)
        });
        Some(Value::Object(reports.collect()))
    }
}

impl Model {
    fn new(settings: &Settings, name: &str, now: Duration) -> Self {
        let limit = settings.models.get(name).unwrap_or(&settings.limit);
        let minute = Duration::from_millis(settings.minute_ms.get());
        Self {
            requests: Bucket::new(limit.requests.get(), minute),
            tokens: Bucket::new(limit.tokens.get(), minute),
            first_arrival: now,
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
        self.tally.accepted_tokens += tokens;
        Ok(())
    }
}
