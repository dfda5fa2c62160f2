//! The workloads and the baseline policies that the command knows by name.

use std::io::Write;
use std::path::{Path, PathBuf};

use redial::sim::Workload;
use redial::{Policy, Printable};
use serde_json::Value;

use crate::{Result, input};

/// Names, and their JSON.
type Shelf = [(&'static str, &'static str)];

macro_rules! shelf {
    ($folder:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../sim/", $folder, "/", $name, ".json")))),*]
    };
}

const WORKLOADS: &Shelf = shelf!("workloads":
    "mixed" "burst" "outage" "timeouts" "scattered" "overload" "fleet" "day" "impatient"
    "window" "window-pool" "window-silent" "strict" "lower" "shared"
    "bucket" "bucket-silent" "bucket-tight" "bucket-503" "changing"
    "advertised" "llm" "tokens" "tokens-anthropic" "cap" "cap-told" "swamped"
    "blip" "restart" "outage-backlog" "stuck-backlog"
    "healthy" "flaky" "bad-route" "stray-429" "bad-route-503" "bad-site"
);

const BASELINES: &Shelf = shelf!("baselines": "docs" "generic");

/// What a workload runs under unless the command says: its own policy, and the baselines.
pub fn usual_policies(workload: &Workload) -> Vec<PathBuf> {
    let baselines = BASELINES.iter().map(|(name, _)| *name);
    [workload.policy()].into_iter().chain(baselines).map(PathBuf::from).collect()
}

/// The built-in workload of this name, or else the workload in this file.
pub fn workload(source: &Path) -> Result<Workload> {
    let json = match find(WORKLOADS, source) {
        Some(json) => json.into(),
        None => input::read(source, Workload::MAX_JSON).map_err(|error| {
            format!("{error}; expected a workload file or one of {}", names(WORKLOADS))
        })?,
    };
    Ok(Workload::from_json(json).map_err(|error| input::about(source, error))?)
}

/// The baseline of this name, or else the policy as the other commands find it.
pub fn policy(source: &Path) -> Result<Policy> {
    match find(BASELINES, source) {
        Some(json) => Ok(Policy::from_json(json)?),
        None => input::policy(source).map_err(|error| {
            if source.exists() || input::is_stdin(source) {
                return error;
            }
            format!("{error}, {}", names(BASELINES)).into()
        }),
    }
}

pub fn document(name: &str) -> Result<&'static str> {
    let all = [WORKLOADS, BASELINES].concat();
    let unknown = || format!("--show: expected one of {}, found {}", names(&all), Printable(name));
    Ok(find(&all, name.as_ref()).ok_or_else(unknown)?)
}

pub fn list(out: &mut impl Write) -> Result<()> {
    for (heading, shelf) in [("Workloads:", WORKLOADS), ("\nBaselines, for --policy:", BASELINES)] {
        writeln!(out, "{heading}")?;
        for (name, json) in shelf {
            let document: Value = serde_json::from_str(json)?;
            writeln!(out, "  {name:16} {}", document["description"].as_str().unwrap_or_default())?;
        }
    }
    Ok(())
}

fn find(shelf: &Shelf, source: &Path) -> Option<&'static str> {
    shelf.iter().find(|(name, _)| source.as_os_str() == *name).map(|(_, json)| *json)
}

fn names(shelf: &Shelf) -> String {
    shelf.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}
