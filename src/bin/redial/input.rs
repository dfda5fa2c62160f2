//! Files and standard input, read no further than a limit.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use redial::{Policy, Printable};

use crate::Result;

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
    if let Some(name) = Policy::builtin_names().find(|name| source.as_os_str() == *name) {
        return Ok(Policy::builtin(name)?);
    }
    let json = read(source, Policy::MAX_JSON).map_err(|error| {
        let names: Vec<_> = Policy::builtin_names().collect();
        format!("{error}; expected a policy file or one of {}", names.join(", "))
    })?;
    Ok(Policy::from_json(json).map_err(|error| about(source, error))?)
}

/// A message that starts with the file's name.
pub fn about(path: &Path, message: impl Display) -> String {
    let name = if is_stdin(path) { "standard input".into() } else { path.to_string_lossy() };
    format!("{}: {message}", Printable(&name))
}
