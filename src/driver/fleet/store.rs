//! The commands that read and write one name's keys in Valkey or Redis.

use std::collections::{BTreeMap, BTreeSet};

use redis::{Client, Connection, FromRedisValue, Pipeline, RedisError, Value};

use super::PATIENCE;
use super::entry::{self, Entry, Micros};
use crate::base::text::Printable;
use crate::base::time::{MILLISECOND, Now, Tick};
use crate::key::saved::RestoreError;
use crate::limits::Month;
use crate::policy::RateLimit;

pub(super) const TOO_SLOW: &str = "the store is too slow";

/// None of these repeats the store's own words, which can echo a command, and so a password.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{TOO_SLOW}")]
    TooSlow,
    #[error("the store can't be reached: {0}")]
    Disconnected(String),
    #[error("the store refused: {}", Printable(.0))]
    Refused(String),
    #[error("the store's entry is damaged, and is left as it is: {}", Printable(.0))]
    Damaged(String),
    #[error("the store's entry has the newer version {0}, and is left as it is; upgrade redial")]
    Newer(u64),
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        let refusals = error.clone().into_server_errors().unwrap_or_default();
        match refusals.first().map(|(_, refusal)| refusal.code()) {
            Some("WRONGTYPE") => Self::Damaged("a key holds the wrong type".into()),
            Some(code) => Self::Refused(code.into()),
            None if error.is_timeout() => Self::TooSlow,
            None if error.is_io_error() => Self::Disconnected(error.to_string()),
            None => Self::Refused(error.category().into()),
        }
    }
}

impl From<RestoreError> for Fault {
    fn from(error: RestoreError) -> Self {
        match error {
            RestoreError::Damaged { cause } => Self::Damaged(cause),
            RestoreError::Newer { version } => Self::Newer(version),
        }
    }
}

pub(super) struct Snapshot {
    pub entry: Entry,
    pub now: Now,
    /// By place in the log, counting back from the latest.
    pub sends: BTreeMap<usize, Tick>,
}

pub(super) struct Store {
    client: Client,
    connection: Option<Connection>,
    state_key: String,
    sends_key: String,
}

impl Store {
    pub(super) fn new(url: &str, name: &str) -> Option<Self> {
        let (state_key, sends_key) =
            (format!("redial:{name}:state"), format!("redial:{name}:sends"));
        Some(Self { client: Client::open(url).ok()?, connection: None, state_key, sends_key })
    }

    /// Reads in one round trip, and watches the keys for [`write`](Self::write).
    pub(super) fn read(
        &mut self,
        places: &BTreeSet<usize>,
        month: &Month,
    ) -> Result<Snapshot, Fault> {
        let mut commands = redis::pipe();
        commands
            .cmd("UNWATCH")
            .ignore()
            .cmd("WATCH")
            .arg(&self.state_key)
            .arg(&self.sends_key)
            .ignore();
        for &place in places {
            commands.lindex(&self.sends_key, -(place as isize));
        }
        // The time comes last, so that nothing that was read is newer than it.
        commands.get(&self.state_key).cmd("TIME");

        let mut replies: Vec<Value> = self.query(&commands)?;
        let last_two = Value::Array(replies.split_off(places.len().min(replies.len())));
        let (json, (seconds, micros)): (Option<Vec<u8>>, (u32, u32)) =
            FromRedisValue::from_redis_value(last_two).map_err(RedisError::from)?;
        let store_time = Micros::from(seconds) * 1_000_000 + Micros::from(micros);
        let (entry, now) = Entry::read(json.as_deref(), store_time, month)?;

        let mut sends = BTreeMap::new();
        for (&place, reply) in places.iter().zip(replies) {
            let sent = Option::<Micros>::from_redis_value(reply).map_err(|_| {
                Fault::Damaged("the log of sends holds something that is not a time".into())
            })?;
            sends.extend(sent.map(|sent| (place, entry::send_tick(sent, now))));
        }
        Ok(Snapshot { entry, now, sends })
    }

    /// Writes the entry and logs the granted sends. False if another process has written since the read.
    pub(super) fn write(
        &mut self,
        entry: &Entry,
        limit: Option<RateLimit>,
        granted: usize,
        now: Now,
    ) -> Result<bool, Fault> {
        let mut commands = redis::pipe();
        commands.atomic().pset_ex(
            &self.state_key,
            entry.to_json(now),
            entry.lifetime(now) / MILLISECOND,
        );
        if let Some(RateLimit { amount: requests, span, .. }) = limit.filter(|_| granted > 0) {
            commands
                .rpush(&self.sends_key, vec![entry.clock; granted])
                .ltrim(&self.sends_key, -(requests as isize), -1)
                .pexpire(&self.sends_key, span.div_ceil(MILLISECOND) as i64 + 1);
        }
        Ok(self.query::<Option<Value>>(&commands)?.is_some())
    }

    /// After any error the connection is dropped, since replies may be left unread on it.
    fn query<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Result<T, Fault> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let reply = commands.query(&mut connection)?;
        self.connection = Some(connection);
        Ok(reply)
    }

    fn connect(&self) -> Result<Connection, RedisError> {
        let connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(connection)
    }
}
