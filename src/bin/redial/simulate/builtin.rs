//! The workloads and the baselines that the command knows by name.

use std::io::Write;
use std::path::Path;

use redial::sim::Workload;
use redial::{Policy, Printable};
use serde_json::Value;

use crate::input;
use crate::output::Result;

/// The baselines that are policy files.
const POLICIES: [(&str, &str); 2] = [
    ("docs", include_str!("../../../sim/baselines/docs.json")),
    ("generic", include_str!("../../../sim/baselines/generic.json")),
];
const PLAIN: &str = "plain";
pub const BASELINES: [&str; 3] = [POLICIES[0].0, POLICIES[1].0, PLAIN];

/// The built-in workload of this name, or else the workload in this file.
pub fn workload(source: &Path) -> Result<Workload> {
    let json = match source.to_str().and_then(Workload::builtin_json) {
        Some(json) => json.into(),
        None => input::read(source, Workload::MAX_JSON)
            .map_err(|error| format!("{error}; expected a workload file or a name from --list"))?,
    };
    Ok(Workload::from_json(json).map_err(|error| input::about(source, error))?)
}

/// The baseline of this name, or else the policy as the other commands find it. The plain loop has none.
pub fn policy(source: &Path) -> Result<Option<Policy>> {
    match source.to_str().and_then(baseline_json) {
        Some(json) => Ok(Some(Policy::from_json(json)?)),
        None if source.as_os_str() == PLAIN => Ok(None),
        None if source.exists() || input::is_stdin(source) => input::policy(source).map(Some),
        None => (input::policy(source).map(Some))
            .map_err(|error| format!("{error}, {}", BASELINES.join(", ")).into()),
    }
}

pub fn document(name: &str) -> Result<&'static str> {
    let unknown = || format!("--show: {} has no file; see --list", Printable(name));
    Ok(Workload::builtin_json(name).or(baseline_json(name)).ok_or_else(unknown)?)
}

pub fn list(out: &mut impl Write) -> Result<()> {
    writeln!(out, "Workloads:")?;
    Workload::builtin_names().try_for_each(|name| describe(name, out))?;
    writeln!(out, "\nBaselines, for --policy:")?;
    POLICIES.iter().try_for_each(|(name, _)| describe(name, out))?;
    Ok(writeln!(out, "  {PLAIN:20} A plain loop: 3 attempts, Retry-After or else 0.5 s doubling.")?)
}

fn describe(name: &str, out: &mut impl Write) -> Result<()> {
    let json: Value = serde_json::from_str(document(name)?)?;
    Ok(writeln!(out, "  {name:20} {}", json["description"].as_str().unwrap_or_default())?)
}

fn baseline_json(name: &str) -> Option<&'static str> {
    POLICIES.iter().find(|(known, _)| *known == name).map(|(_, json)| *json)
}
