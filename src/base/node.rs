//! Reads the JSON that people write: policies, scenarios and workloads.
//!
//! Serde's derived readers can't say which key is at fault or what it allows, and they make the C
//! library much larger.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error;
use serde_json::Value;

use super::strings::strings;
use super::text::Printable;
use super::time::{MILLISECOND, Nanos};

pub(crate) const MILLION: u32 = 1_000_000;
/// About 31 years.
const MAX_MILLIS: f64 = 1e12;

/// The key at fault, which is empty for the document as a whole, and what is allowed there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{problem}", Printable(key), if key.is_empty() { "" } else { ": " })]
pub(crate) struct Invalid {
    pub key: String,
    pub problem: String,
}

pub(crate) type Result<T> = std::result::Result<T, Box<Invalid>>;

/// Refuses a repeated key, of which [`Value`] would silently keep only the last.
pub(crate) fn parse(json: &[u8]) -> serde_json::Result<Value> {
    let document = serde_json::from_slice(json)?;
    let mut keys_by_depth = BTreeMap::<usize, BTreeSet<String>>::new();
    for key in strings(json).filter(|string| string.value.is_some()) {
        let opening_quote = key.raw.as_ptr().addr() - json.as_ptr().addr() - 1;
        let (before, rest) = json.split_at(opening_quote);
        let keys = keys_by_depth.entry(key.depth).or_default();
        if before.trim_ascii_end().ends_with(b"{") {
            keys.clear();
        }
        if let Some(name) = keys.replace(serde_json::from_slice(&rest[..key.raw.len() + 2])?) {
            let (name, line) = (Printable(&name), before.split(|&byte| byte == b'\n').count());
            return Err(Error::custom(format_args!("`{name}` is given twice at line {line}")));
        }
    }
    Ok(document)
}

/// A place in a document, and the value there.
pub(crate) struct Node<'a> {
    /// `None` if its key is missing.
    found: Option<&'a Value>,
    parent: Option<(&'a Node<'a>, Step<'a>)>,
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Node<'a> {
    pub(crate) fn root(document: &'a Value) -> Self {
        Self { found: Some(document), parent: None }
    }

    pub(crate) fn get<'b>(&'b self, key: &'b str) -> Node<'b> {
        Node { found: self.value().get(key), parent: Some((self, Step::Key(key))) }
    }

    pub(crate) fn value(&self) -> &'a Value {
        self.found.unwrap_or(&Value::Null)
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.found.is_none()
    }

    fn path(&self) -> String {
        match &self.parent {
            None => String::new(),
            Some((Node { parent: None, .. }, Step::Key(key))) => key.to_string(),
            Some((parent, Step::Key(key))) => format!("{}.{key}", parent.path()),
            Some((parent, Step::Index(index))) => format!("{}[{index}]", parent.path()),
        }
    }

    pub(crate) fn error(&self, problem: &str) -> Box<Invalid> {
        Box::new(Invalid { key: self.path(), problem: problem.into() })
    }

    pub(crate) fn expected(&self, allowed: &str) -> Box<Invalid> {
        self.error(&match self.found {
            Some(value) => format!("expected {allowed}, found {}", Printable(&value.to_string())),
            None => format!("missing; expected {allowed}"),
        })
    }

    /// Checks that this is an object with none but these keys, which blanks separate.
    pub(crate) fn allow_keys(&self, keys: &str) -> Result<()> {
        let listed = || keys.replace(' ', ", ");
        let Some(object) = self.value().as_object() else {
            return Err(self.expected(&format!("an object with {}", listed())));
        };
        match object.keys().find(|key| keys.split(' ').all(|known| known != *key)) {
            Some(key) => {
                Err(self.get(key).error(&format!("unknown key; the keys are {}", listed())))
            }
            None => Ok(()),
        }
    }

    /// `None` if the value is null or missing.
    pub(crate) fn optional<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        if self.value().is_null() { Ok(None) } else { read(self).map(Some) }
    }

    /// Null or missing is an empty list.
    pub(crate) fn list<T>(&self, mut read: impl FnMut(&Node<'_>) -> Result<T>) -> Result<Vec<T>> {
        let items = match self.value() {
            Value::Null => &[][..],
            Value::Array(items) => items,
            _ => return Err(self.expected("a list")),
        };
        let mut all = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            all.push(read(&Node { found: Some(item), parent: Some((self, Step::Index(index))) })?);
        }
        Ok(all)
    }

    /// One value, or a list of at least one. Null or missing is none.
    pub(crate) fn one_or_list<T>(
        &self,
        mut read: impl FnMut(&Node<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let is_list = self.value().is_null() || self.value().get(0).is_some();
        if is_list { self.list(read) } else { Ok(vec![read(self)?]) }
    }

    /// An object whose keys are the user's to choose. Null or missing has none.
    pub(crate) fn entries<T>(
        &self,
        mut read: impl FnMut(&str, &Node<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let object =
            self.optional(|it| it.value().as_object().ok_or_else(|| it.expected("an object")))?;
        let mut all = Vec::new();
        for key in object.iter().flat_map(|object| object.keys()) {
            all.push(read(key, &self.get(key))?);
        }
        Ok(all)
    }

    pub(crate) fn flag(&self) -> Result<Option<bool>> {
        self.optional(|it| it.value().as_bool().ok_or_else(|| it.expected("true or false")))
    }

    /// A flag that is false unless it is set.
    pub(crate) fn is_set(&self) -> Result<bool> {
        Ok(self.flag()? == Some(true))
    }

    pub(crate) fn text(&self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("a string"))
    }

    /// Text that is not empty.
    pub(crate) fn phrase(&self) -> Result<String> {
        let text = self.value().as_str().filter(|text| !text.is_empty());
        text.map(String::from).ok_or_else(|| self.expected("some text"))
    }

    /// What the value stands for, among these words.
    pub(crate) fn word<T: Copy>(&self, words: &[(&str, T)]) -> Result<T> {
        let found = words.iter().find(|(word, _)| self.value() == word);
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let names: Vec<_> = words.iter().map(|(word, _)| *word).collect();
            self.expected(&format!("one of {}", names.join(", ")))
        })
    }

    pub(crate) fn number(&self, min: u32, max: u32) -> Result<f64> {
        self.within("a number", min.into(), max.into(), |_| true)
    }

    pub(crate) fn whole(&self, min: f64, max: f64) -> Result<f64> {
        self.within("a whole number", min, max, |number| number.fract() == 0.0)
    }

    pub(crate) fn count(&self, min: u32, max: u32) -> Result<u32> {
        Ok(self.whole(min.into(), max.into())? as u32)
    }

    pub(crate) fn millis(&self, min: u32) -> Result<Nanos> {
        let millis = self.within("milliseconds", min.into(), MAX_MILLIS, |_| true)?;
        Ok(millis as Nanos * MILLISECOND + (millis.fract() * 1e6).round() as Nanos)
    }

    fn within(&self, kind: &str, min: f64, max: f64, fits: fn(f64) -> bool) -> Result<f64> {
        let number = self.value().as_f64().filter(|&it| (min..=max).contains(&it) && fits(it));
        number.ok_or_else(|| self.expected(&format!("{kind} from {min} to {max}")))
    }
}
