//! Files and standard input, read no further than a limit.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use redial::{Policy, Printable};

use crate::output::Result;

const MAX_POLICY_FILES: usize = 16;

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if is_stdin(path) { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) })
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Reads at most one byte past `limit`, which is enough for a parser to refuse the file as too large.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| about(path, error))?;
    Ok(bytes)
}

/// The built-in policy of this name, or else the policy in this file.
pub fn policy(source: &Path) -> Result<Policy> {
    match Policy::builtin_names().find(|name| source.as_os_str() == *name) {
        Some(name) => Ok(Policy::builtin(name)?),
        None => policy_file(source, &[]),
    }
}

/// `children` are the files that extend this one, by their canonical paths.
fn policy_file(path: &Path, children: &[PathBuf]) -> Result<Policy> {
    let json = read(path, Policy::MAX_JSON).map_err(|error| {
        let names: Vec<_> = Policy::builtin_names().collect();
        format!("{error}; expected a policy file or one of {}", names.join(", "))
    })?;
    let canonical = path.canonicalize().unwrap_or_else(|_| path.into());
    if children.contains(&canonical) {
        return Err(about(path, "it extends itself").into());
    }
    if children.len() >= MAX_POLICY_FILES {
        return Err(
            about(path, format_args!("over {MAX_POLICY_FILES} files extend one another")).into()
        );
    }
    let policy = Policy::from_json_with(json, |name| {
        // Never the bare `-`, which would wait on standard input.
        let folder =
            path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let parent: PathBuf = folder.join(name).components().collect();
        policy_file(&parent, &[children, &[canonical]].concat()).map_err(|error| error.to_string())
    });
    Ok(policy.map_err(|error| about(path, error))?)
}

/// A message that starts with the file's name.
pub fn about(path: &Path, message: impl Display) -> String {
    let name = if is_stdin(path) { "standard input".into() } else { path.to_string_lossy() };
    format!("{}: {message}", Printable(&name))
}
