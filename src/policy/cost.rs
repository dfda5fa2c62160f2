//! Estimates a request's cost from the text in its JSON.
//!
//! Where in doubt it errs low. The server's next reply corrects a low guess, while a high one holds
//! back calls that would have fitted.

use std::sync::Arc;

use super::error::Result;
use super::node::{MILLION, Node};
use super::sources::pointer;
use crate::reply::body::{FieldId, Fields, Pointers, Scalar};
use crate::reply::strings::JsonString;

#[derive(Debug)]
pub(super) struct Cost {
    chars_per_unit: f64,
    skip: Vec<String>,
    at_least: Vec<FieldId>,
    unknown_with: Vec<String>,
}

impl Cost {
    pub(super) fn read(keys: &Node<'_>, pointers: &mut Arc<Pointers>) -> Result<Self> {
        keys.allow_keys("chars_per_unit skip at_least unknown_with")?;
        Ok(Self {
            chars_per_unit: keys.get("chars_per_unit").number(1, MILLION)?,
            skip: keys.get("skip").one_or_list(|it| it.phrase())?,
            at_least: keys.get("at_least").one_or_list(|it| pointer(it, pointers))?,
            unknown_with: keys.get("unknown_with").one_or_list(|it| it.phrase())?,
        })
    }
}

/// The text that has been counted so far.
pub(super) struct Estimate<'a> {
    cost: &'a Cost,
    chars: usize,
    /// The depth of the key whose value is being skipped.
    skipping: Option<usize>,
}

impl<'a> Estimate<'a> {
    pub(super) fn new(cost: &'a Cost) -> Self {
        Self { cost, chars: 0, skipping: None }
    }

    /// Takes in the body's next string. `None` if it shows that the cost can't be known.
    pub(super) fn with(mut self, string: &JsonString<'_>) -> Option<Self> {
        let is_among = |words: &[String]| words.iter().any(|word| word.as_bytes() == string.raw);
        if is_among(&self.cost.unknown_with) {
            return None;
        }
        let is_key = string.value.is_some();
        self.skipping = self.skipping.filter(|&depth| string.depth >= depth + usize::from(is_key));
        match self.skipping {
            None if is_key => self.skipping = is_among(&self.cost.skip).then_some(string.depth),
            // A `data:` URL holds a file, under whatever key.
            None if !string.raw.starts_with(b"data:") => self.chars += string.chars(),
            _ => {}
        }
        Some(self)
    }

    pub(super) fn total(&self, fields: &Fields<'_>) -> u64 {
        let floors = self.cost.at_least.iter().filter_map(|&id| match fields.get(id) {
            Some(&Scalar::Number(floor)) => Some(floor as u64),
            _ => None,
        });
        floors.fold((self.chars as f64 / self.cost.chars_per_unit) as u64, u64::max).max(1)
    }
}
