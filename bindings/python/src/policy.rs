//! A policy, from a name, a dict or a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use redial::Printable;

use crate::convert::{type_error, value_error};

/// It also ends a circle of files that extend one another.
const MAX_FILES: usize = 16;

/// What each reply means, and how long to wait.
///
/// The source is the name of a built-in policy, a policy document as a dict, or the path of a file
/// that holds one. A bad one raises a ValueError that names the key at fault.
#[pyclass(frozen, module = "redial")]
pub struct Policy(pub redial::Policy);

#[pymethods]
impl Policy {
    #[new]
    fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(policy) = source.cast::<Self>() {
            return Ok(Self(policy.get().0.clone()));
        }
        if source.is_instance_of::<PyDict>() {
            let json = source.py().import("json")?.call_method1("dumps", (source,))?;
            let policy = redial::Policy::from_json(json.extract::<&str>()?);
            return policy.map(Self).map_err(value_error);
        }
        let expected = "a name, a dict, a path or a Policy";
        let path: PathBuf =
            source.extract().map_err(|_| type_error("a policy", expected, source))?;
        let policy = match path.to_str().map(redial::Policy::builtin) {
            Some(Ok(builtin)) if source.is_instance_of::<PyString>() => Ok(builtin),
            _ => from_file(&path, Path::new(""), 1),
        };
        policy.map(Self).map_err(value_error)
    }

    /// The policy as a JSON document that inherits nothing.
    fn to_json(&self) -> String {
        self.0.to_json()
    }
}

fn from_file(name: &Path, folder: &Path, depth: usize) -> Result<redial::Policy, String> {
    let path = folder.join(name);
    let named = |problem: String| format!("{}: {problem}", Printable(&name.to_string_lossy()));
    if depth > MAX_FILES {
        return Err(named(format!("over {MAX_FILES} files extend one another")));
    }
    let json = read(&path).map_err(|error| {
        let names = redial::Policy::builtin_names().collect::<Vec<_>>().join(", ");
        named(format!("{error}; expected a policy file or one of {names}"))
    })?;
    let folder = path.parent().unwrap_or(folder);
    redial::Policy::from_json_with(json, |parent| from_file(parent.as_ref(), folder, depth + 1))
        .map_err(|error| named(error.to_string()))
}

/// One byte past the limit is enough for the parser to refuse the file.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut json = Vec::new();
    File::open(path)?.take(redial::Policy::MAX_JSON as u64 + 1).read_to_end(&mut json)?;
    Ok(json)
}
