//! The rule for following a redirect, which every driver shares.
//!
//! An [`Exchange`](crate::attempt::Exchange) applies it for you. A loop of your own tells its call of
//! each hop with [`Call::redirected`](crate::Call::redirected), and hands in a redirect that it
//! does not follow as the attempt's reply.

use crate::reply::url::{Origin, Url};

/// The most redirects that one attempt follows.
pub const MAX_HOPS: u32 = 10;

const HARMLESS_HEADERS: [&str; 11] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "range",
    "user-agent",
];

/// How to follow a redirect. The default changes nothing in the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hop {
    /// Send a GET, with no body and none of the `Content-*` headers. Otherwise the method and the
    /// body stay, and a driver that can't send the body again doesn't follow.
    pub as_get: bool,
    /// The hop leaves the origin. It and **all later hops** of the attempt carry only headers that
    /// are [harmless](is_harmless), and go past whatever adds credentials.
    pub other_origin: bool,
}

impl Hop {
    /// Whether the hop carries the request's header of this name, in any letter case.
    pub fn keeps(&self, header: &str) -> bool {
        !(self.as_get && is_about_body(header)) && (!self.other_origin || is_harmless(header))
    }

    /// What is dropped at one hop stays dropped at the `next`.
    pub(super) fn then(self, next: Self) -> Self {
        Self {
            as_get: self.as_get || next.as_get,
            other_origin: self.other_origin || next.other_origin,
        }
    }
}

/// Whether and how to follow a response with a `Location`.
///
/// `method` and `from` are those of the request that was answered, `to` is the `Location` resolved
/// against `from`, and `hops` is how many redirects the attempt has followed so far.
///
/// ```
/// use redial::redirect::follow;
///
/// let (api, files) = ("https://api.example.com/a", "https://files.example.com/b");
/// assert!(follow(302, "GET", true, api, files, 0).is_some_and(|hop| hop.other_origin));
/// assert!(follow(303, "POST", false, api, api, 0).is_some_and(|hop| hop.as_get));
/// assert_eq!(follow(307, "POST", false, api, files, 0), None);
/// ```
pub fn follow(
    status: u16,
    method: &str,
    idempotent: bool,
    from: &str,
    to: &str,
    hops: u32,
) -> Option<Hop> {
    rule(status, matches!(method, "GET" | "HEAD"), idempotent, from, to, hops)
}

pub(super) fn rule(
    status: u16,
    only_reads: bool,
    idempotent: bool,
    from: &str,
    to: &str,
    hops: u32,
) -> Option<Hop> {
    let as_get = match status {
        303 => !only_reads,
        // The server may have run a write first, and what is harmless to repeat at one URL may not
        // be at another. A read that follows an earlier hop is the driver's own.
        301 | 302 if only_reads && (idempotent || hops > 0) => false,
        307 | 308 => false,
        _ => return None,
    };
    let (from, to) = (plain_origin(from)?, plain_origin(to)?);
    let other_origin = from != to;
    let may_leave = (only_reads || as_get) && (to.is_secure || !from.is_secure);
    (hops < MAX_HOPS && (may_leave || !other_origin)).then_some(Hop { as_get, other_origin })
}

/// Whether a request's header may be sent to another origin. The name is in any letter case.
///
/// ```
/// assert!(redial::redirect::is_harmless("Accept"));
/// assert!(!redial::redirect::is_harmless("x-api-key"));
/// ```
pub fn is_harmless(header: &str) -> bool {
    HARMLESS_HEADERS.iter().any(|harmless| harmless.eq_ignore_ascii_case(header))
}

fn is_about_body(header: &str) -> bool {
    header.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("content-"))
        || ["transfer-encoding", "expect"].iter().any(|name| name.eq_ignore_ascii_case(header))
}

pub(super) fn leaves_origin(from: &str, to: &str) -> bool {
    plain_origin(from) != plain_origin(to)
}

/// `None` also where URL libraries disagree about which part is the host.
fn plain_origin(url: &str) -> Option<Origin<'_>> {
    let url = Url::split(url);
    let is_ambiguous = url.authority.bytes().any(|byte| byte <= b' ' || byte == b'\\')
        || url.authority.matches('@').nth(1).is_some();
    url.origin().filter(|_| !is_ambiguous)
}
