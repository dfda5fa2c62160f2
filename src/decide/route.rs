//! Where a call goes, as hashes, and patterns that fit many such places.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use crate::base::table::mix;
use crate::reply::Request;

/// The method, and the first segments of the path. Any further ones count as part of the last.
type Segments = [u16; 8];

/// A request's method and path, with none of their text. All is 0 for a call that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Path {
    /// Tells it from every other.
    pub id: u64,
    /// The same for all paths that differ only in segments with a digit, as `/items/1` and `/items/2` do.
    pub route: u32,
    pub segments: Segments,
}

impl Path {
    pub(crate) fn of(request: &Request<'_>) -> Self {
        let method = hash_text(request.method.as_bytes(), 0);
        let (mut id, mut route, mut segments) = (method, method, Segments::default());
        segments[0] = method as u16;
        let (mut index, mut hash, mut has_digit) = (1, 0_u64, false);
        for &byte in request.url.path.as_bytes().iter().chain(b"/") {
            if byte != b'/' {
                hash = hash.wrapping_mul(0x0100_0000_01b3) ^ u64::from(byte);
                has_digit |= byte.is_ascii_digit();
            } else if hash != 0 {
                (id, route) = (mix(id, hash), mix(route, if has_digit { 0 } else { hash }));
                segments[index] ^= mix(0, hash) as u16;
                (index, hash, has_digit) = (7.min(index + 1), 0, false);
            }
        }
        Self { id, route: (route as u32).max(1), segments }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.route != 0
    }
}

/// Stands for a request's origin; 0 if its URL is only a path.
pub(crate) fn origin_of(request: &Request<'_>) -> u64 {
    const LOWER_CASE: u8 = 0x20;
    let host = request.url.authority.as_bytes();
    let scheme = request.url.scheme.len() as u64;
    if host.is_empty() { 0 } else { mix(hash_text(host, LOWER_CASE), scheme) }
}

/// Sets the bits of `fold` in each byte first.
fn hash_text(text: &[u8], fold: u8) -> u64 {
    let (words, rest) = text.as_chunks::<8>();
    let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let words = words.iter().map(|word| u64::from_le_bytes(*word)).chain([last]);
    words.fold(0, |hash, word| mix(hash, word | u64::from_ne_bytes([fold; 8])))
}

/// The segments that a path must have. The default fits every path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pattern {
    segments: Segments,
    /// All ones for a segment that matters, and 0 where any will do.
    mask: Segments,
}

impl Pattern {
    pub(crate) fn exactly(path: &Path) -> Self {
        Self { segments: path.segments, mask: [u16::MAX; 8] }
    }

    pub(crate) fn fits(&self, path: &Path) -> bool {
        from_fn(|index| path.segments[index] & self.mask[index]) == self.segments
    }

    /// The narrowest pattern that fits all that either does.
    pub(crate) fn join(self, other: Self) -> Self {
        let is_same = |index: usize| self.segments[index] == other.segments[index];
        let mask = from_fn(|it| if is_same(it) { self.mask[it] & other.mask[it] } else { 0 });
        Self { segments: from_fn(|index| self.segments[index] & mask[index]), mask }
    }
}
