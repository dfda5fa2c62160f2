//! `redial policy`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use redial::{Policy, Printable};
use serde_json::Value;

use crate::input;
use crate::output::{self, Result};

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
            writeln!(
                out,
                "{}",
                input::about(&source, format!("valid; {}", longest_call(policy)?))
            )?;
            if strict && !warnings.is_empty() {
                status = ExitCode::FAILURE;
            }
        }
        Command::Schema => writeln!(out, "{}", Policy::json_schema())?,
    }
    out.flush()?;
    Ok(status)
}

fn longest_call(policy: Policy) -> Result<String> {
    let spoken = |policy: &Policy| jiff::SignedDuration::try_from(policy.longest_call());
    let deadline =
        document(&policy)?["deadline_ms"].as_f64().map(|ms| Duration::from_secs_f64(ms / 1e3));
    let upload = match deadline {
        Some(deadline) if deadline.abs_diff(policy.longest_call()).as_millis() == 0 => "",
        _ => ", plus any time in which its upload is moving",
    };
    if policy.longest_call() < Duration::MAX {
        return Ok(format!("a call takes at most {:#}{upload}", spoken(&policy)?));
    }
    let unqueued =
        Policy::from_json_with(r#"{"extends": "it", "max_queue_ms": 0}"#, |_| Ok(policy))?;
    Ok(format!(
        "a call may queue without bound, since neither max_queue_ms nor deadline_ms is set; otherwise it takes at most {:#}{upload}",
        spoken(&unqueued)?
    ))
}

fn document(policy: &Policy) -> Result<Value> {
    Ok(serde_json::from_str(&policy.to_json())?)
}

fn show(document: &Value, out: &mut impl Write) -> io::Result<()> {
    if let Some(description) = document["description"].as_str() {
        writeln!(out, "{}\n", Printable(description))?;
    }
    for (key, value) in entries_but(document, &["$schema", "description", "extends", "rules"]) {
        let lines: Vec<_> = match value {
            Value::Array(items) if !items.is_empty() => items.iter().map(json).collect(),
            _ => vec![json(value)],
        };
        writeln!(out, "{key:<23}{}", lines.join(&format!("\n{:23}", "")))?;
    }

    writeln!(out, "\nThe first rule that fits decides.\n\nrule  action    reply")?;
    for (index, rule) in items(&document["rules"]).iter().enumerate() {
        let named = items(&rule["status"]).iter().chain(items(&rule["failure"]));
        let replies = named.map(text).collect::<Vec<_>>().join(", ");
        let replies = if replies.is_empty() { "any error" } else { &replies };
        writeln!(out, "{index:>4}  {:<10}{replies}", text(&rule["action"]))?;
        for (key, value) in entries_but(rule, &["action", "status", "failure"]) {
            writeln!(out, "{:18}{key}: {}", "", json(value))?;
        }
    }
    Ok(())
}

/// As it would be written in a policy file.
fn json(value: &Value) -> String {
    output::ascii(&value.to_string())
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

fn entries_but<'a>(
    object: &'a Value,
    left_out: &[&str],
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    object.as_object().into_iter().flatten().filter(|(key, _)| !left_out.contains(&key.as_str()))
}
