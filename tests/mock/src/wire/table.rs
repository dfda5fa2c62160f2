//! The cases in `tests/wire`, as one driver is to play them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::step::Step;

/// `tests/wire/README.md` says what each key means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Case {
    pub why: String,
    pub policy: Value,
    pub http2: bool,
    pub warm: usize,
    pub client: Map<String, Value>,
    pub first: Option<String>,
    pub call: Call,
    pub replies: BTreeMap<String, Vec<Step>>,
    pub expect: Map<String, Value>,
    pub arrivals: Arrivals,
    pub second_has: BTreeMap<String, String>,
    pub gap_ms: Option<(u64, u64)>,
    pub at_first: Option<(usize, u64)>,
    pub hangs_up: bool,
    pub may_lose_bytes: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Call {
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub client_headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub stream: Option<String>,
    pub repeat_body: Option<usize>,
    pub idempotent: Option<bool>,
    pub max_attempts: Option<u64>,
    pub attempt_timeout_ms: Option<u64>,
    pub deadline_ms: Option<u64>,
    pub copies: Option<usize>,
    pub at_once: Option<usize>,
    pub read_after_ms: Option<u64>,
    pub cancel: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(untagged)]
pub(super) enum Arrivals {
    #[default]
    #[serde(skip)]
    Unstated,
    Exactly(Vec<String>),
    Count(usize),
    Between {
        least: usize,
        most: usize,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mark {
    cases: Vec<String>,
    #[serde(rename = "why")]
    _why: String,
    #[serde(default)]
    skip: bool,
    #[serde(default)]
    patch: Map<String, Value>,
}

/// Each case by name, with the defaults, its variant and the driver's marks applied.
pub(super) fn load(driver: &str) -> io::Result<BTreeMap<String, Value>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("wire");
    let mut cases = read_cases(&root)?;
    let mut skipped = Vec::new();
    for file in mark_files(&root, driver) {
        for mark in read::<Vec<Mark>>(&file)? {
            for pattern in &mark.cases {
                let mut fitting = cases.iter_mut().filter(|it| fits(pattern, it.0)).peekable();
                fitting.peek().ok_or_else(|| fault(&file, format!("no case is {pattern}")))?;
                for (name, case) in fitting {
                    json_patch::merge(case, &mark.patch.clone().into());
                    skipped.extend(mark.skip.then(|| name.clone()));
                }
            }
        }
    }
    for (name, case) in &cases {
        Case::deserialize(case).map_err(|error| fault(&root, format!("{name}: {error}")))?;
    }
    cases.retain(|name, _| !skipped.contains(name));
    Ok(cases)
}

fn read_cases(root: &Path) -> io::Result<BTreeMap<String, Value>> {
    let defaults: Value = read(&root.join("defaults.json"))?;
    let mut cases = BTreeMap::new();
    for entry in fs::read_dir(root.join("cases"))? {
        let file = entry?.path();
        for (name, mut given) in read::<BTreeMap<String, Map<String, Value>>>(&file)? {
            let variants = match given.remove("each") {
                Some(Value::Object(each)) => {
                    each.into_iter().map(|(key, patch)| (format!("{name}.{key}"), patch)).collect()
                }
                Some(_) => return Err(fault(&file, format!("{name}: `each` is no object"))),
                None => vec![(name, Map::new().into())],
            };
            for (name, variant) in variants {
                let mut case = defaults.clone();
                json_patch::merge(&mut case, &given.clone().into());
                json_patch::merge(&mut case, &variant);
                if cases.insert(name.clone(), case).is_some() {
                    return Err(fault(&file, format!("two cases are {name}")));
                }
            }
        }
    }
    Ok(cases)
}

/// `curl-multi` has the marks of `curl`, then its own.
fn mark_files(root: &Path, driver: &str) -> impl Iterator<Item = PathBuf> {
    let names = driver.match_indices('-').map(|(end, _)| &driver[..end]).chain([driver]);
    names.map(|name| root.join(format!("marks/{name}.json"))).filter(|file| file.exists())
}

fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

fn read<T: DeserializeOwned>(file: &Path) -> io::Result<T> {
    let text = fs::read_to_string(file).map_err(|error| fault(file, error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| fault(file, error))
}

fn fault(file: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {cause}", file.display()))
}
