//! One key's copy of its fleet's ledger, and the commands that keep it up with the log.

use std::collections::VecDeque;
use std::mem;

use redis::{Pipeline, Value};
use serde::Serialize;

use super::error::Fault;
use super::ledger::{Ledger, Verdict};
use super::post::{Id, Limit, Post};
use super::store::read;
use super::version1;
use crate::base::time::{MILLISECOND, SECOND, Tick};

/// Version 2 has the same form. Its processes replay a log differently, so they must not share one.
const VERSION: u64 = 3;
/// A summary is due after so many bytes of posts, or as many as the last summary had.
const SUMMARY_AFTER: usize = 16 << 10;
/// Entries that are kept before a summary, so that a process a little behind need not start afresh.
const SLACK: usize = 128;

pub(super) fn log_key(name: &str, labels: &[u64]) -> String {
    labels.iter().fold(format!("redial:{name}:log"), |key, label| format!("{key}:{label:016x}"))
}

struct Entry {
    id: Id,
    bytes: usize,
    content: Content,
}

enum Content {
    /// The ledger that a log starts from. Where there are several, the first counts.
    Start(Box<Ledger>),
    /// The ledger as it was after an earlier entry, so that those before that can go.
    Summary(Box<Ledger>),
    Post(Box<Post>),
}

impl Entry {
    /// From an item of the reply to `XRANGE`.
    fn parse(item: Value) -> Result<Self, Fault> {
        let (id, fields): (String, Vec<String>) = read(Some(item))?;
        let ledger = |json| serde_json::from_str(json).map(|saved| Ledger::restore(saved).into());
        let (content, json) = match Vec::from_iter(fields.iter().map(String::as_str))[..] {
            ["version", "2" | "3", "start", json] => (ledger(json).map(Content::Start), json),
            ["version", "2" | "3", "summary", json] => (ledger(json).map(Content::Summary), json),
            ["version", "2" | "3", "post", json] => {
                (serde_json::from_str(json).map(Content::Post), json)
            }
            ["version", version, ..] if version.parse().is_ok_and(|it: u64| it > VERSION) => {
                return Err(Fault::Newer(version.into()));
            }
            _ => return Err(Fault::damaged("it is not a version and a known kind of value")),
        };
        Ok(Self {
            id: parse_id(&id)?,
            bytes: json.len(),
            content: content.map_err(Fault::damaged)?,
        })
    }
}

fn parse_id(text: &str) -> Result<Id, Fault> {
    Id::parse(text).ok_or_else(|| Fault::damaged("an entry's id is no time before the year 2200"))
}

#[derive(Default)]
pub(super) struct Replica {
    /// It outlasts a log that the store loses.
    pub ledger: Ledger,
    /// What the month's count would be, if the store had not lost some of it.
    pub count_before_loss: Option<u64>,
    pub log: Log,
    key: String,
    /// Until the first reading. Version 1 had no labelled keys.
    version1_keys: Option<[String; 2]>,
    /// The entries that the log is known to hold. With none, the next post reads the whole log.
    ids: VecDeque<Id>,
    summary_bytes: usize,
    post_bytes_since_summary: usize,
    /// The last entry that the latest summary covers, until those before it have been deleted.
    summarized: Option<Id>,
}

#[derive(Default, PartialEq)]
pub(super) enum Log {
    /// It must be read before a post, since nothing is written to a log that may be damaged.
    #[default]
    Unread,
    /// It has nothing to start from.
    Unstarted,
    Following,
    /// The store's clock has stepped back, and the log's would stand still, so the next post starts it afresh.
    Frozen,
}

impl Replica {
    pub(super) fn new(name: &str, labels: &[u64]) -> Self {
        let version1_keys = labels.is_empty().then(|| version1::keys(name));
        Self { key: log_key(name, labels), version1_keys, ..Self::default() }
    }

    /// As with a post, the last command asks for the log's entries.
    pub(super) fn ask_to_read(&self, commands: &mut Pipeline) {
        if let Some([state, sends]) = &self.version1_keys {
            commands.get(state).lrange(sends, 0, -1);
        }
        commands.cmd("XRANGE").arg(&self.key).arg("-").arg("+");
    }

    /// If there is no log yet, version 1's sends are counted against the member's `limits`.
    pub(super) fn take_reading(
        &mut self,
        Answer { mut replies, entries, store_time }: Answer,
        member: u64,
        limits: &[Limit],
    ) -> Result<(), Fault> {
        self.rebuild(&entries, None);
        if self.log == Log::Unstarted && self.version1_keys.is_some() {
            let (sends, state) = (replies.pop(), replies.pop());
            let (state, sends) = version1::parse(state, sends, store_time)?;
            self.ledger = Ledger::first(member, limits, state, &sends, store_time);
        }
        self.version1_keys = None;
        Ok(())
    }

    /// Asks to append a post, and to read what has come before it.
    pub(super) fn ask_to_post(&mut self, commands: &mut Pipeline, post: &Post) {
        if self.log == Log::Frozen {
            commands.del(&self.key);
        }
        if mem::replace(&mut self.log, Log::Following) != Log::Following {
            self.append(commands, "start", &self.ledger.save());
            self.ids.clear();
        } else if !self.ids.is_empty() {
            self.ask_to_compact(commands, post.member);
        }
        self.append(commands, "post", post);
        commands.pexpire(&self.key, (self.ledger.lifetime() / MILLISECOND) as i64);
        let from = self.ids.back().map_or("-".into(), Id::to_string);
        commands.cmd("XRANGE").arg(&self.key).arg(from).arg("+");
    }

    fn ask_to_compact(&mut self, commands: &mut Pipeline, member: u64) {
        // Entries go only once their summary has been seen in the log.
        if let Some(summarized) = self.summarized.take() {
            let needless = self.ids.partition_point(|&id| id < summarized).saturating_sub(SLACK);
            if needless > 0 {
                let ids: Vec<_> = self.ids.drain(..needless).map(|id| id.to_string()).collect();
                commands.cmd("XDEL").arg(&self.key).arg(ids);
            }
        }
        // Members differ in how soon, so that they don't all write one at once.
        let due = self.summary_bytes.max(SUMMARY_AFTER) / 64 * (64 + member as usize % 64);
        if self.post_bytes_since_summary > due {
            self.append(commands, "summary", &self.ledger.save());
        }
    }

    fn append(&self, commands: &mut Pipeline, kind: &str, value: &impl Serialize) {
        let json = serde_json::to_string(value).expect("numbers always serialize");
        commands.cmd("XADD").arg(&self.key).arg(("*", "version", VERSION, kind, json));
    }

    /// The verdict on the post, or `None` if it must be made again.
    pub(super) fn take_posting(&mut self, answer: Answer) -> Result<Option<Verdict>, Fault> {
        let Answer { replies, entries, store_time } = answer;
        let own = parse_id(&read::<String>(replies.into_iter().nth_back(1))?)?;
        let verdict = match (self.ids.back(), entries.split_first()) {
            (None, _) => self.rebuild(&entries, Some(own)),
            (Some(&last), Some((first, new))) if first.id == last => self.replay(new, Some(own)),
            // It has fallen behind the log's start, or the store has lost entries.
            _ => {
                self.ids.clear();
                None
            }
        };
        if verdict.is_some() && store_time + SECOND < own.time() {
            self.log = Log::Frozen;
        }
        Ok(verdict)
    }

    /// Makes the ledger afresh from a whole log, if that has something to start from.
    fn rebuild(&mut self, entries: &[Entry], own: Option<Id>) -> Option<Verdict> {
        self.log = Log::Unstarted;
        let (ledger, index) = starting_point(entries)?;
        let known = mem::replace(&mut self.ledger, ledger);
        self.ids = entries[..=index].iter().map(|entry| entry.id).collect();
        (self.log, self.summarized) = (Log::Following, None);
        (self.summary_bytes, self.post_bytes_since_summary) = (0, 0);
        let verdict = self.replay(&entries[index + 1..], own);
        self.count_before_loss = count_before_loss(known, entries, &self.ledger);
        verdict
    }

    fn replay(&mut self, entries: &[Entry], own: Option<Id>) -> Option<Verdict> {
        let mut own_verdict = None;
        for Entry { id, bytes, content } in entries {
            self.ids.push_back(*id);
            match content {
                Content::Post(post) => {
                    self.post_bytes_since_summary += bytes;
                    let verdict = self.ledger.take(*id, post);
                    own_verdict = own_verdict.or((own == Some(*id)).then_some(verdict));
                }
                Content::Summary(summary) => {
                    (self.summary_bytes, self.post_bytes_since_summary) = (*bytes, 0);
                    self.summarized = Some(summary.state.after);
                    self.ledger.drop_expired();
                }
                Content::Start(_) => {}
            }
        }
        own_verdict
    }
}

/// The store's answer to one member's commands.
pub(super) struct Answer {
    /// To all but the last, which asked for the `entries`.
    replies: Vec<Value>,
    entries: Vec<Entry>,
    store_time: Tick,
}

impl Answer {
    /// This is most of the work on an answer, and it needs no lock.
    pub(super) fn parse(mut replies: Vec<Value>, store_time: Tick) -> Result<Self, Fault> {
        let entries = read::<Vec<Value>>(replies.pop())?.into_iter().map(Entry::parse);
        Ok(Self { entries: entries.collect::<Result<_, _>>()?, replies, store_time })
    }
}

/// The earliest summary whose place is still in the log, or else the start; and that place.
fn starting_point(entries: &[Entry]) -> Option<(Ledger, usize)> {
    let from_summary = entries.iter().find_map(|entry| {
        let Content::Summary(ledger) = &entry.content else { return None };
        let index = entries.binary_search_by_key(&ledger.state.after, |entry| entry.id).ok()?;
        Some((Ledger::clone(ledger), index))
    });
    from_summary.or_else(|| {
        entries.iter().zip(0..).find_map(|(entry, index)| match &entry.content {
            Content::Start(ledger) => Some((ledger.started_at(entry.id), index)),
            _ => None,
        })
    })
}

/// A store that restarts, empty or from an older snapshot, lacks posts that this process has seen.
/// Returns the count that it knew, with all that has been posted since, if that is the higher.
fn count_before_loss(mut known: Ledger, entries: &[Entry], rebuilt: &Ledger) -> Option<u64> {
    (known.month.count > 0).then_some(())?;
    let start = entries.iter().position(|entry| matches!(entry.content, Content::Start(_)));
    for Entry { id, content, .. } in &entries[start.unwrap_or(0)..] {
        if let Content::Post(post) = content
            && *id > known.state.after
        {
            known.take(*id, post);
        }
    }
    let is_lost = known.state.posts_taken > rebuilt.state.posts_taken
        && known.month.span == rebuilt.month.span
        && known.month.count > rebuilt.month.count;
    is_lost.then_some(known.month.count)
}
