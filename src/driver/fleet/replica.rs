//! One key's copy of its fleet's ledger, and the commands that keep it up with the log.

use std::collections::VecDeque;
use std::mem;

use redis::{Pipeline, Value};

use super::error::Fault;
use super::format::{self, Entry, Id, POST, START, SUMMARY};
use super::ledger::{Ledger, Verdict};
use super::post::{Limit, Post};
use super::store::read;
use super::version1;
use crate::base::time::{MILLISECOND, SECOND, Tick};

/// A summary is due after so many bytes of posts, or as many as the last summary had.
const SUMMARY_AFTER: usize = 16 << 10;
/// Entries that are kept before a summary, so that a process a little behind need not start afresh.
const SLACK: usize = 128;

#[derive(Default)]
pub(super) struct Replica {
    /// It outlasts a log that the store loses.
    pub ledger: Ledger,
    /// What the ledger would be, if the store had not lost some of the month's sends. It is kept until
    /// its count has been posted.
    pub before_loss: Option<Ledger>,
    key: String,
    /// Until the first reading. Version 1 had no labelled keys.
    version1_keys: Option<[String; 2]>,
    pub log: Log,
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
        Self { key: format::key(name, labels), version1_keys, ..Self::default() }
    }

    pub(super) fn ask_to_read(&self, commands: &mut Pipeline) {
        commands.cmd("XRANGE").arg(&self.key).arg("-").arg("+");
        if let Some([state, sends]) = &self.version1_keys {
            commands.get(state).lrange(sends, 0, -1);
        }
    }

    /// If there is no log yet, version 1's sends are counted against the member's `limits`.
    pub(super) fn take_reading(
        &mut self,
        replies: Vec<Value>,
        member: u64,
        limits: &[Limit],
        store_time: Tick,
    ) -> Result<(), Fault> {
        let mut replies = replies.into_iter();
        self.rebuild(&format::entries(replies.next())?, None)?;
        if self.log == Log::Unstarted && self.version1_keys.is_some() {
            let (state, sends) = version1::parse(replies.next(), replies.next(), store_time)?;
            self.ledger = Ledger::first(member, limits, state, &sends, store_time);
        }
        self.version1_keys = None;
        Ok(())
    }

    /// Asks to append a post, and to read what has come before it.
    pub(super) fn ask_to_post(&mut self, commands: &mut Pipeline, post: &Post) {
        match mem::replace(&mut self.log, Log::Following) {
            Log::Unstarted => self.ask_to_start(commands),
            Log::Frozen => self.ask_to_start(commands.del(&self.key)),
            Log::Unread | Log::Following => self.ask_to_compact(commands, post.member),
        }
        format::append(commands, &self.key, POST, post);
        commands.pexpire(&self.key, (self.ledger.lifetime() / MILLISECOND) as i64);
        let from = self.ids.back().map_or("-".into(), Id::to_string);
        commands.cmd("XRANGE").arg(&self.key).arg(from).arg("+");
    }

    fn ask_to_start(&mut self, commands: &mut Pipeline) {
        format::append(commands, &self.key, START, &self.ledger.save());
        self.ids.clear();
    }

    fn ask_to_compact(&mut self, commands: &mut Pipeline, member: u64) {
        if self.ids.is_empty() {
            return;
        }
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
            format::append(commands, &self.key, SUMMARY, &self.ledger.save());
        }
    }

    /// The verdict on the post, or `None` if it must be made again.
    pub(super) fn take_posting(
        &mut self,
        mut replies: Vec<Value>,
        store_time: Tick,
    ) -> Result<Option<Verdict>, Fault> {
        let (range, _expiry, id) = (replies.pop(), replies.pop(), replies.pop());
        let own = Id::parse(&read::<String>(id)?)?;
        let entries = format::entries(range)?;
        let verdict = match (self.ids.back(), entries.split_first()) {
            (None, _) => self.rebuild(&entries, Some(own))?,
            (Some(&last), Some((first, new))) if first.id == last => self.replay(new, Some(own))?,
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
    fn rebuild(&mut self, entries: &[Entry], own: Option<Id>) -> Result<Option<Verdict>, Fault> {
        let Some((ledger, index)) = starting_point(entries)? else {
            self.log = Log::Unstarted;
            return Ok(None);
        };
        let replaced = mem::replace(&mut self.ledger, ledger);
        let known = self.before_loss.take().unwrap_or(replaced);
        self.ids = entries[..=index].iter().map(|entry| entry.id).collect();
        (self.log, self.summarized) = (Log::Following, None);
        (self.summary_bytes, self.post_bytes_since_summary) = (0, 0);
        let verdict = self.replay(&entries[index + 1..], own)?;
        self.before_loss = keep_if_ahead(known, entries, &self.ledger)?;
        // A grant that was made on too low a count is void.
        Ok(verdict.filter(|_| self.before_loss.is_none()))
    }

    fn replay(&mut self, entries: &[Entry], own: Option<Id>) -> Result<Option<Verdict>, Fault> {
        let mut own_verdict = None;
        for entry in entries {
            self.ids.push_back(entry.id);
            match &*entry.kind {
                POST => {
                    self.post_bytes_since_summary += entry.json.len();
                    let post = entry.parse()?;
                    let verdict = self.ledger.take(entry.id, &post);
                    if let Some(known) = &mut self.before_loss {
                        known.take(entry.id, &post);
                    }
                    own_verdict = own_verdict.or((own == Some(entry.id)).then_some(verdict));
                }
                SUMMARY => {
                    (self.summary_bytes, self.post_bytes_since_summary) = (entry.json.len(), 0);
                    self.summarized = Some(Ledger::restore(entry.parse()?).state.after);
                    self.ledger.drop_expired();
                }
                _ => {}
            }
        }
        Ok(own_verdict)
    }
}

/// The earliest summary whose place is still in the log, or else the start; and that place.
fn starting_point(entries: &[Entry]) -> Result<Option<(Ledger, usize)>, Fault> {
    for summary in entries.iter().filter(|entry| entry.kind == SUMMARY) {
        let ledger = Ledger::restore(summary.parse()?);
        if let Ok(index) = entries.binary_search_by_key(&ledger.state.after, |entry| entry.id) {
            return Ok(Some((ledger, index)));
        }
    }
    let Some(index) = entries.iter().position(|entry| entry.kind == START) else {
        return Ok(None);
    };
    let mut ledger = Ledger::restore(entries[index].parse()?);
    ledger.start_at(entries[index].id);
    Ok(Some((ledger, index)))
}

/// A store that restarts, empty or from an older snapshot, lacks posts that this process has seen.
/// Returns the ledger that it knew, with all that has been posted since, if that has a higher count.
fn keep_if_ahead(
    mut known: Ledger,
    entries: &[Entry],
    rebuilt: &Ledger,
) -> Result<Option<Ledger>, Fault> {
    if known.month.count == 0 {
        return Ok(None);
    }
    let start = entries.iter().position(|entry| entry.kind == START).unwrap_or(0);
    for entry in &entries[start..] {
        if entry.kind == POST && entry.id > known.state.after {
            known.take(entry.id, &entry.parse()?);
        }
    }
    let is_lost = known.state.posts_taken > rebuilt.state.posts_taken
        && known.month.span == rebuilt.month.span
        && known.month.count > rebuilt.month.count;
    Ok(is_lost.then_some(known))
}
