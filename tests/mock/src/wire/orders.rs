//! What a player is told to do.

use std::fmt::Display;

use serde_json::Value;

use super::stage::{Stage, WARM};

/// `play` is the URL under which the player reports.
pub(super) fn orders(stage: &Stage, play: &str) -> Vec<String> {
    let (case, call) = (&stage.case, &stage.case.call);
    let mut orders = vec![format!("policy {}", case.policy)];
    orders.extend(case.http2.then(|| "http2".into()));
    orders.extend(call.client_headers.iter().map(|it| format!("client_header {}: {}", it.0, it.1)));
    orders.extend(case.client.iter().map(|(word, value)| match value {
        Value::Bool(_) => word.clone(),
        Value::String(text) => format!("{word} {text}"),
        number => format!("{word} {number}"),
    }));
    if let Some(path) = case.first.as_deref().or((case.warm > 0).then_some(WARM)) {
        orders.extend([
            "method GET".into(),
            format!("url {}{path}", stage.own.url()),
            format!("copies {}", case.warm.max(1)),
            format!("at_once {}", case.warm.max(1)),
            format!("send {play}/warmed"),
        ]);
    }
    let origin = if call.url.starts_with('/') { stage.own.url() } else { String::new() };
    orders.extend([format!("method {}", call.method), format!("url {origin}{}", call.url)]);
    orders.extend(call.headers.iter().map(|(name, value)| format!("header {name}: {value}")));
    let optional = [
        order("body", call.body.as_ref()),
        order("stream", call.stream.as_ref()),
        order("repeat_body", call.repeat_body),
        order("idempotent", call.idempotent),
        order("max_attempts", call.max_attempts),
        order("attempt_timeout_ms", call.attempt_timeout_ms),
        order("deadline_ms", call.deadline_ms),
        order("copies", call.copies),
        order("at_once", call.at_once),
        order("read_after_ms", call.read_after_ms),
        order("cancel_when", call.cancel.then(|| format!("{play}/arrived"))),
    ];
    orders.extend(optional.into_iter().flatten());
    orders.extend([format!("send {play}/report"), format!("verdict {play}/verdict")]);
    orders
}

fn order(word: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("{word} {value}"))
}
