//! Whether what arrived, and what the caller got, are what the case asks for.

use std::collections::BTreeSet;

use serde_json::Value;

use super::stage::{Record, Report, Stage, Visit};
use super::table::{Arrivals, Call, Case};
use crate::programs::eventually;

/// A header whose value holds this word is a credential.
const SECRET: &str = "secret";
/// How many arrivals and faults a failure lists.
const SHOWN: usize = 12;

/// Copies of a call often share a fault, which is told once.
type Faults = BTreeSet<String>;

pub(super) fn judge(stage: &Stage) -> Result<(), String> {
    let (case, mut faults) = (&stage.case, Faults::new());
    if case.hangs_up {
        let first = stage.record.lock().unwrap().visits.first().map(|it| it.arrival.connection);
        if first.is_some_and(|connection| !eventually(|| !stage.own.is_open(connection))) {
            faults.insert("the client left the connection open".into());
        }
    }
    let record = stage.record.lock().unwrap();
    check_arrivals(stage, &record, &mut faults);
    check_requests(&case.call, &record.visits, &mut faults);
    let copies = case.call.copies.unwrap_or(1);
    if record.reports.len() != copies {
        faults.insert(format!("{} reports came, of {copies}", record.reports.len()));
    }
    for report in &record.reports {
        check_facts(case, report, &mut faults);
        check_body(case, report, record.visits.last(), &mut faults);
    }
    if faults.is_empty() { Ok(()) } else { Err(explain(stage, &record, faults)) }
}

fn check_arrivals(stage: &Stage, record: &Record, faults: &mut Faults) {
    let (case, visits) = (&stage.case, &record.visits);
    let count = stage.nginx.as_ref().map_or(visits.len(), |nginx| {
        let is_done = |report: &&Report| report.fact("end") == "done";
        let answered = record.reports.iter().filter(is_done).count();
        eventually(|| nginx.arrivals() >= answered);
        nginx.arrivals()
    });
    let as_expected = match &case.arrivals {
        Arrivals::Exactly(labels) => labels.iter().cloned().eq(visits.iter().map(Visit::label)),
        Arrivals::Count(expected) => count == *expected,
        Arrivals::Between { least, most } => (*least..=*most).contains(&count),
        Arrivals::Unstated => false,
    };
    if !as_expected {
        faults.insert(format!("{count} arrived; expected {:?}", case.arrivals));
    }
    if let (Some((least, most)), [first, second, ..]) = (case.gap_ms, &visits[..]) {
        let gap = second.arrival.at_ms - first.arrival.at_ms;
        if !(least..=most).contains(&gap) {
            faults.insert(format!("the second came after {gap} ms; expected {least} to {most}"));
        }
    }
    if let Some((most, ms)) = case.at_first
        && visits.get(most).is_some_and(|visit| visit.arrival.at_ms < ms)
    {
        faults.insert(format!("more than {most} arrived within {ms} ms"));
    }
    for (name, value) in &case.second_has {
        if visits.get(1).is_none_or(|second| second.arrival.header(name) != Some(value)) {
            faults.insert(format!("the second arrival lacked {name}: {value}"));
        }
    }
    // Among several, a connection that opens late may join the client's pool unused.
    let is_cold = |visit: &Visit| visit.arrival.connection != record.warm_connection;
    if case.warm == 1 && visits.first().is_some_and(is_cold) {
        faults.insert("the call did not take a warm connection".into());
    }
}

/// Each send is whole, and no credential leaves the call's own origin.
fn check_requests(call: &Call, visits: &[Visit], faults: &mut Faults) {
    let body = call.body.as_deref().or(call.stream.as_deref()).unwrap_or_default();
    let body = body.repeat(call.repeat_body.unwrap_or(1));
    for visit in visits {
        let (arrival, label) = (&visit.arrival, visit.label());
        let expected = if arrival.method == call.method { &body } else { "" };
        if arrival.body != expected {
            faults.insert(format!("{label} had the body \"{:.80}\"", arrival.body));
        }
        let has_length = expected.is_empty() || call.stream.is_none();
        if has_length && arrival.header("transfer-encoding").is_some() {
            faults.insert(format!("{label} has a known length, yet came in chunks"));
        }
        for (name, value) in call.headers.iter().chain(&call.client_headers) {
            let is_withheld = visit.is_foreign && value.contains(SECRET);
            if !is_withheld && arrival.header(name) != Some(value) {
                faults.insert(format!("{label} lacked {name}: {value}"));
            }
        }
        for (name, value) in &arrival.headers {
            if visit.is_foreign && value.contains(SECRET) {
                faults.insert(format!("{label} leaked {name}: {value}"));
            }
        }
    }
}

fn check_facts(case: &Case, report: &Report, faults: &mut Faults) {
    for (key, expected) in &case.expect {
        let fact = report.fact(key);
        let fits = |value: &Value| fact == value.as_str().map_or(value.to_string(), Into::into);
        let fitted = expected.as_array().map_or_else(|| fits(expected), |any| any.iter().any(fits));
        if !fitted && (key != "read" || report.has_response()) {
            faults.insert(format!("{key} was {fact:?}; expected {expected}"));
        }
    }
}

/// The caller gets every byte of the last reply.
fn check_body(case: &Case, report: &Report, last: Option<&Visit>, faults: &mut Faults) {
    let Some(last) = last.filter(|_| report.has_response()) else { return };
    let sent = if last.arrival.method == "HEAD" { Vec::new() } else { last.answer.sent_body() };
    let got = &report.body;
    if !sent.starts_with(got) {
        let start = String::from_utf8_lossy(&got[..got.len().min(80)]);
        faults.insert(format!("the caller got bytes that the last reply had not, from {start:?}"));
    } else if got.len() < sent.len() && !case.may_lose_bytes {
        faults.insert(format!("the caller got {} bytes of {}", got.len(), sent.len()));
    }
}

impl Report {
    /// A fact in the table's words, whichever way the player's language prints it.
    fn fact(&self, key: &str) -> &str {
        match (key, self.facts.get(key).map_or("", String::as_str)) {
            ("may_have_run", "1") => "true",
            ("may_have_run", "0") => "false",
            ("status", "") => "0",
            (_, fact) => fact,
        }
    }

    fn has_response(&self) -> bool {
        self.fact("status") != "0"
    }
}

fn explain(stage: &Stage, record: &Record, faults: Faults) -> String {
    let mut lines = vec![format!("{} failed. {}", stage.name, stage.case.why)];
    lines.extend(faults.into_iter().take(SHOWN).map(|fault| format!("  - {fault}")));
    lines.extend(record.visits.iter().take(SHOWN).map(|visit| {
        let (label, it) = (visit.label(), &visit.arrival);
        let answer = it.status.map_or("no reply".into(), |status| status.to_string());
        format!("  arrived at {} ms on connection {}: {label}, {answer}", it.at_ms, it.connection)
    }));
    let reports: BTreeSet<_> = record.reports.iter().map(|report| &report.facts).collect();
    lines.extend(reports.iter().take(SHOWN).map(|facts| format!("  reported: {facts:?}")));
    lines.join("\n") + "\n"
}
