//! Why a driver can't join a fleet, and what can go wrong with the store afterwards.

use std::error::Error;
use std::io;
use std::sync::Arc;

use redis::RedisError;

use crate::base::text::Printable;

pub(super) const MAX_NAME: usize = 256;

/// Why [`Driver::fleet`](crate::driver::Driver::fleet) refused. It never repeats the URL, which may
/// hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// The URL is not one that the `redis` crate can open, or its `timeout_ms` is out of range.
    #[error(
        "the fleet's URL is not of the form redis://[user:password@]host[:port][/db]\
         [?timeout_ms=1 to 60000] (rediss:// needs a TLS feature of the redis crate)"
    )]
    Url,
    /// The name is empty or too long.
    #[error("the fleet's name must have 1 to {MAX_NAME} bytes")]
    Name,
    /// The system would not start the fleet's thread.
    #[error("the fleet's thread could not start")]
    Thread(#[source] std::io::Error),
    /// The store turned down the password, the user, the database or a command.
    #[error("the fleet's store refused ({code}); check the URL's user, password and database")]
    #[non_exhaustive]
    Refused {
        /// The kind of refusal, such as `NOAUTH`.
        code: String,
    },
    /// The store is part of a cluster, or is a sentinel.
    #[error("the fleet's store is a cluster or a sentinel; give the URL of a single primary")]
    Cluster,
    /// The URL is `rediss://`, and rustls has no cryptography to use.
    #[error(
        "the fleet's TLS has no provider; turn on one of rustls's features ring and aws-lc-rs, \
         or install a default CryptoProvider first"
    )]
    Tls,
}

/// Why the store is of no use for now. None of these repeats the store's own words, which can echo a
/// command, and so a password.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the store is too slow")]
    TooSlow,
    #[error("the store can't be reached: {0}")]
    Disconnected(String),
    #[error("signals keep interrupting the store's answer")]
    Interrupted,
    #[error("the store is busy: {}", Printable(.0))]
    Busy(String),
    #[error("the store refused: {}", Printable(.0))]
    Refused(String),
    #[error("{}", FleetError::Tls)]
    NoTlsProvider,
    #[error("the store keeps losing the fleet's log")]
    LosesLog,
    #[error("the store's entry is damaged, and is left as it is: {}", Printable(.0))]
    Damaged(String),
    #[error("the store's entry has the newer version {0}, and is left as it is; upgrade redial")]
    Newer(String),
    #[error("this driver was made before a fork; make a new one in the child")]
    Forked,
}

impl Fault {
    pub(super) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        let source =
            error.source().and_then(|it| it.downcast_ref::<Arc<dyn Error + Send + Sync>>());
        let kind = source.and_then(|it| it.downcast_ref()).map(io::Error::kind);
        match error.code() {
            _ if kind == Some(io::ErrorKind::Interrupted) => Self::Interrupted,
            _ if error.is_timeout() => Self::TooSlow,
            _ if error.is_io_error() => Self::Disconnected(error.to_string()),
            _ if error.to_string().contains("max number of clients") => {
                Self::Busy("too many clients".into())
            }
            Some("WRONGTYPE") => Self::damaged("a key holds the wrong type"),
            Some(code @ ("LOADING" | "BUSY" | "MASTERDOWN" | "TRYAGAIN")) => {
                Self::Busy(code.into())
            }
            code => Self::Refused(code.unwrap_or(error.category()).into()),
        }
    }
}
