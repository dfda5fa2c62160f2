//! Headers, in whatever collection the caller's HTTP client keeps them.

use super::list::{members, parts};

/// A collection of headers.
///
/// It is implemented for arrays, slices and vectors of name and value pairs, for `()` (no headers)
/// and, with the `http` feature, for `http::HeaderMap`.
pub trait Headers {
    /// Calls `visit` with each value of the header `name`, which is given in lower case and must
    /// match in any letter case.
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8]));

    /// Calls `visit` with every name and value, and returns true. By default it does nothing and
    /// returns false, and each header that may advertise a limit is looked up by name, which is slower.
    fn for_each_header(&self, _visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        false
    }
}

impl Headers for () {
    fn for_each_value(&self, _: &str, _: &mut dyn FnMut(&[u8])) {}

    fn for_each_header(&self, _: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        true
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>> Headers for &[(N, V)] {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        for (candidate, value) in *self {
            if is_named(candidate.as_ref(), name) {
                visit(value.as_ref());
            }
        }
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        self.iter().for_each(|(name, value)| visit(name.as_ref(), value.as_ref()));
        true
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>, const LEN: usize> Headers for [(N, V); LEN] {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        self.as_slice().for_each_value(name, visit);
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        self.as_slice().for_each_header(visit)
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>> Headers for Vec<(N, V)> {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        self.as_slice().for_each_value(name, visit);
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        self.as_slice().for_each_header(visit)
    }
}

#[cfg(feature = "http")]
impl Headers for http::HeaderMap {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        // A lookup parses and hashes the name, which costs as much as passing some dozens of headers.
        if self.len() > 32 {
            return self.get_all(name).iter().for_each(|value| visit(value.as_bytes()));
        }
        let named = self.iter().filter(|(candidate, _)| candidate.as_str() == name);
        named.for_each(|(_, value)| visit(value.as_bytes()));
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        self.iter().for_each(|(name, value)| visit(name.as_ref(), value.as_bytes()));
        true
    }
}

/// Whether a header's name, in any letter case, is the `wanted` one, which is in lower case.
#[inline]
pub(super) fn is_named(name: &[u8], wanted: &str) -> bool {
    let wanted = wanted.as_bytes();
    // Related names differ near their ends. Setting this bit of a letter puts it in lower case.
    let end =
        |text: &[u8]| text.last_chunk().map(|&end| u64::from_ne_bytes(end) | 0x2020_2020_2020_2020);
    name.len() == wanted.len()
        && end(name) == end(wanted)
        && (name == wanted || name.eq_ignore_ascii_case(wanted))
}

/// What a policy reads of a header: `name` is its values, `name;p` their parameter `p`, and `name;`
/// their items without parameters.
#[derive(Debug, PartialEq)]
pub(crate) struct HeaderPart {
    name: String,
    parameter: Option<String>,
}

impl HeaderPart {
    pub(crate) fn new(text: &str) -> Option<Self> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let (name, parameter) = text.split_once(';').map_or((text, None), |(a, b)| (a, Some(b)));
        let is_valid = name.bytes().chain(parameter.unwrap_or_default().bytes()).all(is_token);
        (is_valid && !name.is_empty()).then(|| Self {
            name: name.to_ascii_lowercase(),
            parameter: parameter.map(String::from),
        })
    }

    pub(crate) fn for_each_value(&self, headers: &dyn Headers, visit: &mut dyn FnMut(&[u8])) {
        let Some(wanted) = &self.parameter else {
            return headers.for_each_value(&self.name, visit);
        };
        headers.for_each_value(&self.name, &mut |list| {
            for (key, value) in members(list).flat_map(parts) {
                if key.eq_ignore_ascii_case(wanted.as_bytes()) {
                    visit(value);
                }
            }
        });
    }
}
