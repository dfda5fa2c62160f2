//! OpenAI's chat completions.

use std::time::Duration;

use serde_json::json;

use super::{ANSWER, ANSWER_TOKENS, Model, Prompt, Refusal};
use crate::step::Step;

pub(super) fn answer(prompt: &Prompt, model: &mut Model) -> Step {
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
