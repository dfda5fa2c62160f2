//! `redial policy`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use redial::{Policy, Printable};
use serde_json::Value;

use crate::{Result, input, output};

/// Starts a line in the column of values.
const NEXT_VALUE: &str = "\n                       ";
/// Those of a rule's keys that are shown as they are written.
const RULE_FACTS: [&str; 4] = ["may_have_run", "strain", "whole_key", "cost_spent"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Name the built-in policies
    List,
    /// Print a policy with all that it inherits, and its rules as a table
    Show {
        /// A built-in policy or a policy file
        #[arg(value_name = "NAME|FILE")]
        policy: PathBuf,
        /// Print it as a policy document that inherits nothing
        #[arg(long)]
        json: bool,
    },
    /// Report a policy's errors and warnings, and the longest that a call can take
    #[command(after_help = "Exit status: 0 valid, 1 a warning under --strict, 2 invalid")]
    Check {
        /// A built-in policy or a policy file
        #[arg(value_name = "NAME|FILE")]
        policy: PathBuf,
        /// Fail if there is a warning
        #[arg(long)]
        strict: bool,
    },
    /// Print the JSON Schema of a policy file, for editors
    Schema,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let mut out = output::stdout();
    let mut status = ExitCode::SUCCESS;
    match command {
        Command::List => {
            for name in Policy::builtin_names() {
                let document = document(&Policy::builtin(name)?)?;
                writeln!(out, "{name:<10} {}", text(&document["description"]))?;
            }
        }
        Command::Show { policy, json: true } => {
            writeln!(out, "{}", output::ascii(&input::policy(&policy)?.to_json()))?;
        }
        Command::Show { policy, json: false } => {
            show(&document(&input::policy(&policy)?)?, &mut out)?;
        }
        Command::Check { policy: source, strict } => {
            let policy = input::policy(&source)?;
            let warnings = policy.warnings();
            for warning in &warnings {
                writeln!(out, "{}", input::about(&source, format_args!("warning: {warning}")))?;
            }
            let longest = jiff::SignedDuration::try_from(policy.longest_call())?;
            let verdict = format!("valid; a call takes at most {longest:#}, apart from queueing");
            writeln!(out, "{}", input::about(&source, verdict))?;
            if strict && !warnings.is_empty() {
                status = ExitCode::FAILURE;
            }
        }
        Command::Schema => writeln!(out, "{}", Policy::json_schema())?,
    }
    out.flush()?;
    Ok(status)
}

fn document(policy: &Policy) -> Result<Value> {
    Ok(serde_json::from_str(&policy.to_json())?)
}

fn show(document: &Value, out: &mut impl Write) -> io::Result<()> {
    if let Some(description) = document["description"].as_str() {
        writeln!(out, "{}\n", Printable(description))?;
    }
    for (key, value) in entries(document) {
        let shown = match key {
            "$schema" | "description" | "extends" | "rules" => continue,
            "body_paths" | "idempotency_key_paths" if value.is_null() => "all".into(),
            _ if items(value).is_empty() => "none".into(),
            "hints" => join(items(value).iter().map(hint_source), NEXT_VALUE),
            "tag" => join(items(value).iter().map(text), ", else "),
            _ => join(items(value).iter().map(setting), NEXT_VALUE),
        };
        writeln!(out, "{key:<23}{shown}")?;
    }

    writeln!(out, "\nThe first rule that fits decides.\n\nrule  action    reply")?;
    for (index, rule) in items(&document["rules"]).iter().enumerate() {
        writeln!(out, "{index:>4}  {:<10}{}", text(&rule["action"]), replies(rule))?;
        let notes = (about_the_call(rule).chain(conditions(rule)))
            .map(|condition| format!("if {condition}"))
            .chain(RULE_FACTS.iter().flat_map(|&key| {
                items(&rule[key]).iter().map(move |fact| format!("{key}: {}", text(fact)))
            }))
            .chain(
                items(&rule["hints"]).iter().map(|source| format!("hint: {}", hint_source(source))),
            )
            .chain(items(&rule["fallback_ms"]).iter().map(|ms| format!("with no hint: {ms} ms")))
            .chain(items(&rule["why"]).iter().map(|why| format!("why: {}", text(why))));
        for note in notes {
            writeln!(out, "{:18}{note}", "")?;
        }
    }
    Ok(())
}

fn replies(rule: &Value) -> String {
    let named = join(items(&rule["status"]).iter().chain(items(&rule["failure"])).map(text), ", ");
    if !named.is_empty() {
        named
    } else if conditions(rule).next().is_some() || rule["action"] == "done" {
        "400 and up".into()
    } else {
        "400 and up, any failure".into()
    }
}

fn about_the_call(rule: &Value) -> impl Iterator<Item = String> {
    let keys = ["method", "path", "idempotent", "earlier_may_have_run"].into_iter();
    keys.filter(|&key| !rule[key].is_null())
        .map(|key| format!("{key} is {}", join(items(&rule[key]).iter().map(text), " or ")))
}

fn conditions(rule: &Value) -> impl Iterator<Item = String> {
    let whole = ["tag", "text"].map(|key| (key.to_owned(), &rule[key]));
    let places = [("header", &rule["headers"]), ("body", &rule["body"])].into_iter().flat_map(
        |(kind, all)| {
            entries(all).map(move |(at, wanted)| (format!("{kind} {}", Printable(at)), wanted))
        },
    );
    whole.into_iter().filter(|(_, wanted)| !wanted.is_null()).chain(places).map(
        |(place, wanted)| {
            let alternatives =
                wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
            format!("{place} {}", join(alternatives.iter().map(alternative), " or "))
        },
    )
}

fn alternative(wanted: &Value) -> String {
    let shown = match (wanted.get("contains"), wanted["present"].as_bool()) {
        (Some(part), _) => format!("contains {part}"),
        (_, Some(true)) => "is present".into(),
        (_, Some(false)) => "is absent".into(),
        (None, None) => format!("is {wanted}"),
    };
    Printable(&shown).to_string()
}

fn hint_source(source: &Value) -> String {
    let part = |key: &str| items(&source[key]).first().map(|it| format!("{key} {}", text(it)));
    let place = part("header").or(part("body")).unwrap_or("body".into());
    let after = items(&source["after"]).first().map(|words| format!(" after \"{}\"", text(words)));
    let rounding = if source["rounded_down"] == true { ", rounded down" } else { "" };
    let rank = if source["fallback"] == true { ", if no other gives one" } else { "" };
    format!("{place}{} as {}{rounding}{rank}", after.unwrap_or_default(), text(&source["format"]))
}

fn setting(value: &Value) -> String {
    if !value.is_object() {
        return text(value);
    }
    join(entries(value).map(|(key, value)| format!("{} {}", Printable(key), nested(value))), ", ")
}

fn nested(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("({})", setting(value)),
        Value::Array(items) => join(items.iter().map(text), " "),
        _ => text(value),
    }
}

/// A string without its quotes, or other JSON.
fn text(value: &Value) -> String {
    Printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).to_string()
}

/// The values of a key that holds none, one or a list.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
