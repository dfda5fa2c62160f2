//! The parts of a URL that an HTTP client has already parsed, found without allocating.

use memchr::{memchr, memchr2, memrchr};

/// A part that the URL lacks is empty.
#[derive(Clone, Copy)]
pub(crate) struct Url<'a> {
    pub scheme: &'a str,
    pub authority: &'a str,
    pub path: &'a str,
}

/// With no user name or password. The host is in any letter case.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub is_secure: bool,
    pub host: &'a str,
    pub port: u16,
}

impl<'a> Url<'a> {
    pub(crate) fn split(url: &'a str) -> Self {
        let (url, _) = split_at(url, memchr2(b'?', b'#', url.as_bytes()));
        let (scheme, rest) = split_at(url, url.bytes().position(|it| matches!(it, b':' | b'/')));
        let Some(rest) = rest.strip_prefix("://") else {
            return Self { scheme: "", authority: "", path: url };
        };
        let (authority, path) = split_at(rest, memchr(b'/', rest.as_bytes()));
        Self { scheme, authority, path }
    }

    /// `None` unless it is an absolute HTTP or HTTPS URL.
    pub(crate) fn origin(&self) -> Option<Origin<'a>> {
        let is_secure = self.scheme.eq_ignore_ascii_case("https");
        if !is_secure && !self.scheme.eq_ignore_ascii_case("http") {
            return None;
        }
        let after_user = memrchr(b'@', self.authority.as_bytes());
        let place = &self.authority[after_user.map_or(0, |at| at + 1)..];
        // The colons of an IPv6 address stand before its bracket.
        let (host, port) = match place.bytes().rposition(|byte| !byte.is_ascii_digit()) {
            Some(colon) if place.as_bytes()[colon] == b':' => {
                (&place[..colon], &place[colon + 1..])
            }
            _ => (place, ""),
        };
        let usual = if is_secure { 443 } else { 80 };
        let port = if port.is_empty() { usual } else { port.parse().ok()? };
        (!host.is_empty()).then_some(Origin { is_secure, host, port })
    }
}

impl PartialEq for Origin<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.is_secure, self.port) == (other.is_secure, other.port)
            && self.host.eq_ignore_ascii_case(other.host)
    }
}

/// Splits before an ASCII byte, if one was `found`, or else at the end.
fn split_at(text: &str, found: Option<usize>) -> (&str, &str) {
    text.split_at(found.unwrap_or(text.len()))
}
