//! Estimates a request's cost from the text in its JSON.
//!
//! Where in doubt it errs low. The server's next reply corrects a low guess, while a high one holds
//! back calls that would have fitted.

use std::sync::Arc;

use super::sources::pointer;
use crate::base::node::{MILLION, Node, Result};
use crate::base::strings::JsonString;
use crate::reply::body::{FieldId, Fields, Pointers, Scalar};
use crate::reply::sieve::Sieve;

#[derive(Debug)]
pub(super) struct Cost {
    chars_per_unit: f64,
    skip: Words,
    at_least: Vec<FieldId>,
    unknown_with: Words,
}

impl Cost {
    pub(super) fn read(keys: &Node<'_>, pointers: &mut Arc<Pointers>) -> Result<Self> {
        keys.allow_keys("chars_per_unit skip at_least unknown_with")?;
        Ok(Self {
            chars_per_unit: keys.get("chars_per_unit").number(1, MILLION)?,
            skip: Words::read(&keys.get("skip"))?,
            at_least: keys.get("at_least").one_or_list(|it| pointer(it, pointers))?,
            unknown_with: Words::read(&keys.get("unknown_with"))?,
        })
    }
}

#[derive(Debug)]
struct Words {
    all: Vec<String>,
    sieve: Sieve,
}

impl Words {
    fn read(list: &Node<'_>) -> Result<Self> {
        let all = list.one_or_list(|it| it.phrase())?;
        Ok(Self { sieve: Sieve::new(all.iter().map(String::as_str)), all })
    }

    fn has(&self, word: &[u8]) -> bool {
        self.sieve.may_have(word) && self.all.iter().any(|known| known.as_bytes() == word)
    }
}

/// The text that has been counted so far.
pub(super) struct Estimate<'a> {
    cost: &'a Cost,
    chars: usize,
    is_unknown: bool,
    /// The depth of the key whose value is being skipped.
    skipping: Option<usize>,
}

impl<'a> Estimate<'a> {
    pub(super) fn new(cost: &'a Cost) -> Self {
        Self { cost, chars: 0, is_unknown: false, skipping: None }
    }

    /// Takes in the body's next string.
    pub(super) fn add(&mut self, string: &JsonString<'_>) {
        self.is_unknown |= self.cost.unknown_with.has(string.raw);
        if self.is_unknown {
            return;
        }
        let is_key = string.value.is_some();
        self.skipping = self.skipping.filter(|&depth| string.depth >= depth + usize::from(is_key));
        match self.skipping {
            None if is_key => {
                self.skipping = self.cost.skip.has(string.raw).then_some(string.depth)
            }
            // A `data:` URL holds a file, under whatever key.
            None if !string.raw.starts_with(b"data:") => self.chars += string.chars(),
            _ => {}
        }
    }

    pub(super) fn total(&self, fields: &Fields<'_>) -> Option<u64> {
        let floors = self.cost.at_least.iter().filter_map(|&id| match fields.get(id) {
            Some(&Scalar::Number(floor)) => Some(floor as u64),
            _ => None,
        });
        let text = (self.chars as f64 / self.cost.chars_per_unit) as u64;
        (!self.is_unknown).then(|| floors.fold(text.max(1), u64::max))
    }
}
