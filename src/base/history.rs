//! What a call remembers of its replies.

use std::fmt;

use crate::base::failure::Failure;
use crate::base::text::Printable;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct History {
    pub may_have_run: bool,
    /// Of the last attempt.
    pub failure: Option<Failure>,
    /// Of the last response, which a later failure leaves in place.
    pub status: Option<u16>,
    /// That response's body and then its tag, in one allocation.
    bytes: Vec<u8>,
    tag_start: Option<usize>,
}

impl History {
    pub(crate) fn record_response(&mut self, status: u16, body: &[u8], tag: Option<&str>) {
        (self.failure, self.status) = (None, Some(status));
        self.tag_start = tag.map(|_| body.len());
        self.bytes.clear();
        if !body.is_empty() {
            let tag = tag.unwrap_or_default().as_bytes();
            self.bytes.reserve_exact(body.len() + tag.len());
            self.bytes.extend_from_slice(body);
            self.bytes.extend_from_slice(tag);
        }
    }

    pub(crate) fn tag(&self) -> Option<&str> {
        str::from_utf8(&self.bytes[self.tag_start?..]).ok()
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.bytes[..self.tag_start.unwrap_or(self.bytes.len())]
    }

    /// Writes, for instance, ` (status 503, ServiceUnavailable)`; nothing before the first reply.
    pub(crate) fn write_last_reply(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.failure, self.status, self.tag()) {
            (Some(Failure::NotSent), ..) if self.may_have_run => {
                f.write_str(" (the last request did not reach the server)")
            }
            (Some(Failure::NotSent), ..) => f.write_str(" (it did not reach the server)"),
            (Some(Failure::Permanent), ..) => {
                f.write_str(" (a bad URL or a refused certificate, say)")
            }
            (Some(Failure::TimedOut), ..) => f.write_str(" (it timed out)"),
            (Some(Failure::Interrupted), ..) => f.write_str(" (the exchange was interrupted)"),
            (None, Some(status), Some(tag)) => write!(f, " (status {status}, {})", Printable(tag)),
            (None, Some(status), None) => write!(f, " (status {status})"),
            (None, None, _) => Ok(()),
        }
    }
}
