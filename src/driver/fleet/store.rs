//! The connection to Valkey or Redis.

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use redis::{Client, Connection, Pipeline, Value};

use super::error::{Fault, FleetError};
use crate::base::text::Printable;

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a store that failed is left alone.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Store {
    /// The longest that connecting, or any one reply, may take.
    pub timeout: Duration,
    client: Client,
    connection: Option<Connection>,
    last_failure: Option<(Instant, Fault)>,
}

impl Store {
    /// Connects, and checks that `key` may be read. Fails only on what waiting won't mend.
    pub(super) fn open(url: &str, key: &str) -> Result<Self, FleetError> {
        let client = Client::open(url).map_err(|_| FleetError::Url)?;
        let timeout = timeout_in(url).ok_or(FleetError::Url)?;
        let mut store = Self { timeout, client, connection: None, last_failure: None };
        match store.is_single_server(key) {
            Ok(false) => Err(FleetError::Cluster),
            Err(Fault::Refused(code)) => {
                Err(FleetError::Refused { code: Printable(&code).to_string() })
            }
            Err(Fault::NoTlsProvider) => Err(FleetError::Tls),
            _ => Ok(store),
        }
    }

    fn is_single_server(&mut self, key: &str) -> Result<bool, Fault> {
        let replies = self.query(redis::pipe().cmd("INFO").arg("server").cmd("XLEN").arg(key))?;
        let mut replies = replies.into_iter();
        // Some hosts forbid INFO.
        let info: String = read(replies.next()).unwrap_or_default();
        if info.contains("_mode:cluster") || info.contains("_mode:sentinel") {
            return Ok(false);
        }
        read::<u64>(replies.next()).map(|_| true)
    }

    /// One round trip. A command that fails leaves its error among the replies.
    pub(super) fn query(&mut self, commands: &Pipeline) -> Result<Vec<Value>, Fault> {
        if let Some((at, fault)) = &self.last_failure
            && at.elapsed() < RETRY_AFTER
        {
            return Err(fault.clone());
        }
        let mut replies = self.query_once(commands);
        // A store that is well may have closed an idle connection.
        if let Err(Fault::Disconnected(_)) = replies {
            replies = self.query_once(commands);
        }
        // Any signal ends a read, and the redis crate can't resume one.
        let interrupted = Instant::now();
        while matches!(replies, Err(Fault::Interrupted)) && interrupted.elapsed() < self.timeout {
            replies = self.query_once(commands);
        }
        replies.inspect_err(|fault| self.last_failure = Some((Instant::now(), fault.clone())))
    }

    /// After any error the connection is dropped, since replies may be left unread on it.
    fn query_once(&mut self, commands: &Pipeline) -> Result<Vec<Value>, Fault> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        // `Pipeline::query` would wait out the timeout once for each command.
        connection.send_packed_command(&commands.get_packed_pipeline())?;
        let replies = (0..commands.len()).map(|_| connection.recv_response());
        let replies: Vec<Value> = replies.collect::<Result<_, _>>()?;
        // After a failover, the same address leads to the new primary.
        let is_demoted =
            |reply: &Value| matches!(reply, Value::ServerError(it) if it.code() == "READONLY");
        self.connection = (!replies.iter().any(is_demoted)).then_some(connection);
        Ok(replies)
    }

    fn connect(&self) -> Result<Connection, Fault> {
        // rustls panics if it has no provider, and the redis crate offers no way to ask first.
        let connect = AssertUnwindSafe(|| self.client.get_connection_with_timeout(self.timeout));
        let connection = panic::catch_unwind(connect).map_err(|_| Fault::NoTlsProvider)??;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        Ok(connection)
    }
}

fn timeout_in(url: &str) -> Option<Duration> {
    match redis::parse_redis_url(url)?.query_pairs().find(|(name, _)| name == "timeout_ms") {
        Some((_, ms)) => {
            ms.parse().ok().filter(|ms| (1..=60_000).contains(ms)).map(Duration::from_millis)
        }
        None => Some(DEFAULT_TIMEOUT),
    }
}

/// One command's reply, as the type that it should have.
pub(super) fn read<T: redis::FromRedisValue>(reply: Option<Value>) -> Result<T, Fault> {
    let reply = reply.unwrap_or(Value::Nil).extract_error()?;
    T::from_redis_value(reply).map_err(|_| Fault::damaged("a value has the wrong form"))
}
