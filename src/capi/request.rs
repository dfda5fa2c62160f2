//! Requests, URLs and headers, as C passes them.

use std::borrow::Cow;
use std::ffi::{c_char, c_void};

use memchr::memchr_iter;

use super::boundary::{bytes, text};
use super::codes::Checked;
use crate::{Headers, Request};

/// Checks a request's parts, each a pointer and a length, and lends the request to `visit`.
pub unsafe fn with_request<T>(
    method: (*const c_char, usize),
    url: (*const c_char, usize),
    headers: (*const c_char, usize),
    body: (*const c_void, usize),
    visit: impl FnOnce(&Request<'_>) -> Checked<T>,
) -> Checked<T> {
    let (method, url) = (text(method.0, method.1)?, lossy(url.0, url.1)?);
    let headers = HeaderLines(bytes(headers.0, headers.1)?);
    visit(&Request::new(method, &url).headers(&headers).body(bytes(body.0.cast(), body.1)?))
}

/// For a URL, which HTTP clients send whatever its bytes.
pub unsafe fn lossy<'a>(data: *const c_char, len: usize) -> Checked<Cow<'a, str>> {
    let url = bytes(data, len)?;
    // The strict check is much the quicker.
    Ok(str::from_utf8(url).map_or_else(|_| String::from_utf8_lossy(url), Cow::Borrowed))
}

/// One borrowed buffer of `Name: value` lines, which holds no pointers for Go to pin.
pub struct HeaderLines<'a>(pub &'a [u8]);

impl HeaderLines<'_> {
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr_iter(b'\n', self.0).chain([self.0.len()]).map(move |end| {
            let line = &self.0[start..end];
            start = end + 1;
            line
        })
    }
}

impl Headers for HeaderLines<'_> {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        for line in self.lines() {
            if let Some((candidate, [b':', value @ ..])) = line.split_at_checked(name.len())
                && candidate.eq_ignore_ascii_case(name.as_bytes())
            {
                visit(value.trim_ascii());
            }
        }
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        for line in self.lines() {
            if let Some(colon) = line.iter().position(|&byte| byte == b':') {
                visit(&line[..colon], line[colon + 1..].trim_ascii());
            }
        }
        true
    }
}
