//! Where a call goes, as hashes, and patterns that fit many such places.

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
        let (mut id, mut route, mut segments) = (0, 0, Segments::default());
        let parts = request.url.path.as_bytes().split(|&byte| byte == b'/');
        let parts = [request.method.as_bytes()].into_iter().chain(parts);
        for (index, part) in parts.filter(|part| !part.is_empty()).enumerate() {
            let hash = hash_text(part, 0);
            id = mix(id, hash);
            route = mix(route, if part.iter().any(u8::is_ascii_digit) { 0 } else { hash });
            segments[index.min(7)] ^= hash as u16;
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
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u64::from(byte | fold));
    text.chunks(8).fold(0, |hash, bytes| mix(hash, word(bytes)))
}

/// Segments that a path must have, and `None` where any will do. The default fits every path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pattern([Option<u16>; 8]);

impl Pattern {
    pub(crate) fn exactly(path: &Path) -> Self {
        Self(path.segments.map(Some))
    }

    pub(crate) fn fits(&self, path: &Path) -> bool {
        self.0.iter().zip(path.segments).all(|(wanted, it)| wanted.is_none_or(|want| want == it))
    }

    /// The narrowest pattern that fits all that either does.
    pub(crate) fn join(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].filter(|_| self.0[index] == other.0[index])))
    }
}
