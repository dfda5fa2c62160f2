//! The error of a call that ends with no response to hand over.

use std::error::Error;
use std::{io, iter};

use crate::{Failure, Stop};

pub(in crate::driver) type BoxError = Box<dyn Error + Send + Sync>;

/// A call that stopped with no response: its last attempt failed, or nothing was sent.
///
/// It prints as its stop does, and after a timeout says whose that was. Its `source` is the
/// transport's error.
#[derive(Debug, thiserror::Error)]
#[error("{stop}{}", self.whose_timeout())]
#[non_exhaustive]
pub struct NoResponse {
    /// Why the call stopped.
    pub stop: Stop,
    /// The transport's own error. `None` if nothing was sent, or if the attempt's timeout ran out:
    /// [`Stop::failure`] tells which.
    #[source]
    pub error: Option<BoxError>,
}

impl NoResponse {
    /// The transport's error, or the first of its causes, that is a `T`: a `reqwest::Error`, say.
    pub fn cause<T: Error + 'static>(&self) -> Option<&T> {
        find_cause(self.error.as_deref()?)
    }

    fn whose_timeout(&self) -> &'static str {
        match (self.stop.failure(), &self.error) {
            (Some(Failure::TimedOut), Some(_)) => " (the timeout was the HTTP client's own)",
            (Some(Failure::TimedOut), None) => {
                " (the timeout was redial's: the attempt's, or the call's deadline)"
            }
            _ => "",
        }
    }
}

/// The first `T` among `error` and its causes.
///
/// It also looks inside each `io::Error`, whose `source` skips the error that it holds. That is
/// where a refused certificate is found.
pub fn find_cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => Some(io.get_ref()?),
        None => error.source(),
    })
    .find_map(|error| error.downcast_ref())
}
