//! Shares a key's limits among processes, through a log in Valkey or Redis.
//!
//! A process appends its key's report to the log, and reads all that has been appended since it last
//! looked, in one round trip. Each replays the log into a [`ledger`] made of the core's own limits, and
//! so all agree on who was granted what. Nothing is locked or raced for, and the store runs no rule.

mod earlier;
mod health;
mod ledger;
mod limits;
mod link;
mod log;
mod replica;
mod store;
#[cfg(test)]
mod tests;
mod turns;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use super::Driver;
pub(super) use link::Member;

/// The longest that the store may take over anything.
const TIMEOUT: Duration = Duration::from_millis(500);
const MAX_NAME: usize = 256;

/// Why [`Driver::fleet`] refused. It never repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// The URL is not one that the `redis` crate can open.
    #[error(
        "the fleet's URL is not of the form redis://[user:password@]host[:port][/db] \
         (rediss:// needs a TLS feature of the redis crate)"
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

impl Driver {
    /// Shares the key's rate limits, pauses and monthly count with every process that gives the same
    /// Valkey or Redis `url` and the same `name`. So it does for each labelled key. `docs/fleet.md`
    /// has the details.
    ///
    /// The first driver to give a URL connects, and blocks until the store answers or proves too
    /// slow. While the store is down, calls go on under the local limits, and the hook hears
    /// [`Event::FleetDown`](super::Event::FleetDown). The name is stored, so don't use the API key.
    ///
    /// # Errors
    /// If the URL or the name is invalid, or if the store answers and will never be of use.
    ///
    /// ```no_run
    /// use redial::Policy;
    /// use redial::driver::Driver;
    ///
    /// let driver = Driver::new(Policy::expand()).fleet("redis://127.0.0.1:6379", "crawler")?;
    /// # Ok::<(), redial::driver::FleetError>(())
    /// ```
    pub fn fleet(mut self, url: &str, name: &str) -> Result<Self, FleetError> {
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(FleetError::Name);
        }
        self.member = Some(Arc::new(Member::join(&self.retrier, url, name)?));
        Ok(self)
    }

    /// Waits until the store has heard the key's news and said where the fleet stands.
    pub(super) fn catch_up_with_fleet(&self) {
        if let Some(member) = &self.member {
            member.catch_up();
            self.report_fleet_changes();
        }
    }

    /// Tells the hook what has changed in the fleet, for a loop of your own. It never blocks.
    pub fn report_fleet_changes(&self) {
        for change in self.member.iter().flat_map(|member| member.changes().take()) {
            self.emit(&health::event(&change));
        }
    }
}
