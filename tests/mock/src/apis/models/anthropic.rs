//! Anthropic's messages.

use std::time::SystemTime;

use serde_json::json;

use super::{ANSWER, ANSWER_TOKENS, Model, Prompt, Refusal};
use crate::step::Step;

pub(super) fn answer(prompt: &Prompt, model: &mut Model) -> Step {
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
