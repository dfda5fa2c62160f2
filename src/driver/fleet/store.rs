//! The connection to Valkey or Redis, and what can go wrong with it.

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use redis::{Client, Connection, Pipeline, RedisError, Value};

use super::{FleetError, TIMEOUT};
use crate::base::text::Printable;

/// How long a store that failed is left alone.
pub(super) const REST: Duration = Duration::from_secs(1);

/// None of these repeats the store's own words, which can echo a command, and so a password.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the store is too slow")]
    TooSlow,
    #[error("the store can't be reached: {0}")]
    Disconnected(String),
    #[error("the store is busy: {}", Printable(.0))]
    Busy(String),
    #[error("the store refused: {}", Printable(.0))]
    Refused(String),
    #[error("{}", FleetError::Tls)]
    NoTlsProvider,
    #[error("the store keeps losing the fleet's log")]
    Forgetful,
    #[error("the store's entry is damaged, and is left as it is: {}", Printable(.0))]
    Damaged(String),
    #[error("the store's entry has the newer version {0}, and is left as it is; upgrade redial")]
    Newer(u64),
}

impl Fault {
    pub(super) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        match error.code() {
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

pub(super) struct Store {
    client: Client,
    connection: Option<Connection>,
    resting: Option<(Instant, Fault)>,
}

impl Store {
    /// Fails only on what waiting won't mend.
    pub(super) fn open(url: &str, name: &str) -> Result<Self, FleetError> {
        let client = Client::open(url).map_err(|_| FleetError::Url)?;
        let mut store = Self { client, connection: None, resting: None };
        let mut commands = redis::pipe();
        commands.cmd("INFO").arg("server").cmd("XLEN").arg(super::log::key(name, &[]));
        let checked = store.query(&commands).and_then(|replies| {
            let mut replies = replies.into_iter();
            // Some hosts forbid INFO.
            let info: String = read(replies.next()).unwrap_or_default();
            let is_single = !info.contains("_mode:cluster") && !info.contains("_mode:sentinel");
            if is_single { read::<u64>(replies.next()).map(|_| true) } else { Ok(false) }
        });
        match checked {
            Ok(false) => Err(FleetError::Cluster),
            Err(Fault::Refused(code)) => {
                Err(FleetError::Refused { code: Printable(&code).to_string() })
            }
            Err(Fault::NoTlsProvider) => Err(FleetError::Tls),
            _ => Ok(store),
        }
    }

    /// One round trip. A command that fails leaves its error among the replies.
    pub(super) fn query(&mut self, commands: &Pipeline) -> Result<Vec<Value>, Fault> {
        if let Some((_, fault)) = self.resting.as_ref().filter(|(until, _)| Instant::now() < *until)
        {
            return Err(fault.clone());
        }
        let replies = match self.query_once(commands) {
            // A store that is well may have closed an idle connection, and any signal ends a read.
            Err(Fault::Disconnected(_)) => self.query_once(commands),
            replies => replies,
        };
        replies.inspect_err(|fault| self.resting = Some((Instant::now() + REST, fault.clone())))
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
        let connect = AssertUnwindSafe(|| self.client.get_connection_with_timeout(TIMEOUT));
        let connection = panic::catch_unwind(connect).map_err(|_| Fault::NoTlsProvider)??;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }
}

/// One command's reply, as the type that it should have.
pub(super) fn read<T: redis::FromRedisValue>(reply: Option<Value>) -> Result<T, Fault> {
    let reply = reply.unwrap_or(Value::Nil).extract_error()?;
    T::from_redis_value(reply).map_err(|_| Fault::damaged("a value has the wrong form"))
}
