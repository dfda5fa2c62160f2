//! The sends within one attempt that a server has promised it did not take.

use super::{BoxError, find_cause};
use crate::driver::Failed;
use crate::{Failure, MAX_RESENDS};

/// Counts an attempt's refused HTTP/2 streams.
#[derive(Default)]
pub(in crate::driver) struct Resends(u32);

impl Resends {
    /// Whether to send again at once after `failed`. If not, a refused stream was still not sent.
    pub fn allow(&mut self, failed: &mut Failed<BoxError>, replayable: bool) -> bool {
        if !find_cause(&*failed.error).is_some_and(is_refused_stream) {
            return false;
        }
        failed.failure = Failure::NotSent;
        self.0 += 1;
        replayable && self.0 <= MAX_RESENDS
    }
}

/// RFC 9113, 8.7. h2 gives a peer's GOAWAY only to the streams above its last id.
fn is_refused_stream(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
}

/// The failure of a send whose body is gone.
pub(in crate::driver) fn spent() -> Failed<BoxError> {
    Failed { failure: Failure::Permanent, error: "the request's body can't be sent again".into() }
}
