//! The log's key, and the form of its entries. `docs/fleet.md` describes them.

use std::fmt::{self, Write};

use redis::{Pipeline, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Fault;
use super::store::read;
use crate::base::time::{MILLISECOND, Tick};

const VERSION: u64 = 3;
/// The first version that was a log. Its entries read as today's do.
const FIRST_LOG_VERSION: u64 = 2;
/// The year 2200: no sound entry has a later time.
pub(super) const LAST_TIME: Tick = 7_258_118_400_000 * MILLISECOND;

pub(super) fn key(name: &str, labels: &[u64]) -> String {
    let mut key = format!("redial:{name}:log");
    labels.iter().for_each(|label| _ = write!(key, ":{label:016x}"));
    key
}

/// What the store calls an entry: its clock in Unix milliseconds, and a number within those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Id(u64, u64);

impl Id {
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        let id =
            text.split_once('-').and_then(|(ms, n)| Some(Self(ms.parse().ok()?, n.parse().ok()?)));
        let id = id.filter(|id| id.0 < LAST_TIME / MILLISECOND);
        id.ok_or_else(|| Fault::damaged("an entry's id is no time before the year 2200"))
    }

    pub(super) fn time(self) -> Tick {
        self.0 * MILLISECOND
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// The ledger that a log starts from. Where there are several, the first counts.
pub(super) const START: &str = "start";
/// The ledger as it was after an earlier entry, so that those before that can go.
pub(super) const SUMMARY: &str = "summary";
pub(super) const POST: &str = "post";

pub(super) struct Entry {
    pub id: Id,
    pub kind: String,
    pub json: String,
}

impl Entry {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_str(&self.json).map_err(Fault::damaged)
    }
}

pub(super) fn append(commands: &mut Pipeline, key: &str, kind: &str, value: &impl Serialize) {
    let json = serde_json::to_string(value).expect("numbers always serialize");
    commands.cmd("XADD").arg(key).arg("*").arg("version").arg(VERSION).arg(kind).arg(json);
}

/// From a reply to `XRANGE`.
pub(super) fn entries(reply: Option<Value>) -> Result<Vec<Entry>, Fault> {
    let entry = |value| {
        let (id, fields): (String, Vec<String>) = read(Some(value))?;
        let version =
            fields.get(1).filter(|_| fields[0] == "version").and_then(|it| it.parse().ok());
        match (version, <[String; 4]>::try_from(fields)) {
            (Some(version), _) if version > VERSION => Err(Fault::Newer(version)),
            (Some(FIRST_LOG_VERSION..), Ok([_, _, kind, json]))
                if [START, SUMMARY, POST].contains(&&*kind) =>
            {
                Ok(Entry { id: Id::parse(&id)?, kind, json })
            }
            _ => Err(Fault::damaged("it is not a version and a known kind of value")),
        }
    };
    read::<Vec<Value>>(reply)?.into_iter().map(entry).collect()
}
