//! One key's copy of its fleet's ledger, and the commands that keep it up with the log.

use std::collections::VecDeque;
use std::mem;

use redis::{Pipeline, Value};

use super::earlier::{self, Earlier};
use super::ledger::{Ledger, Verdict};
use super::log::{self, Entry, Id, Kind, Post};
use super::store::{Fault, read};
use crate::base::time::{MILLISECOND, Nanos, SECOND, Tick};
use crate::key::report::Report;
use crate::key::shared::Answer;

/// A summary is due after so many bytes of posts, or as many as the last summary had.
const SUMMARY_AFTER: usize = 16 << 10;
/// Entries that are kept before a summary, so that a process a little behind need not start afresh.
const SLACK: usize = 128;
/// For how many reports a refund can still find its charge.
const CHARGES: usize = 4096;

pub(super) struct Replica {
    member: u64,
    posts: u64,
    log_key: String,
    /// Version 1 had no labelled keys.
    earlier_keys: Option<[String; 2]>,
    state: State,
    /// It outlasts a log that the store loses.
    ledger: Option<Ledger>,
    /// The entries that the log is known to hold.
    ids: VecDeque<Id>,
    /// The size of the last summary, and of the posts since.
    bytes: (usize, usize),
    /// The entries that a summary has made needless come before this one.
    summarized: Option<Id>,
    /// Version 1's entry, if the ledger doesn't know it.
    earlier: Option<Earlier>,
    /// The month's count in a log that has been lost.
    lost_count: Option<u64>,
    /// When cost was reported: on this process's clock, and on the fleet's.
    charges: VecDeque<(Tick, Tick)>,
}

enum State {
    Unread,
    /// The log has nothing to start from. These are the ages of version 1's sends, at that time.
    Unstarted(Vec<Nanos>, Tick),
    Following,
    /// The store's clock has stepped back, and the log's would stand still until it caught up.
    Frozen,
}

/// A report that is in the log, or on its way.
pub(super) struct Posted {
    pub report: Report,
    pub asked: Tick,
    id: Option<Id>,
}

pub(super) enum Outcome {
    Answered(Answer),
    /// It takes another round trip.
    Unfinished,
    /// The post is not among the entries. It `counted` if a summary has taken it in.
    Missed {
        counted: bool,
    },
}

impl Replica {
    pub(super) fn new(member: u64, name: &str, labels: &[u64]) -> Self {
        Self {
            member,
            posts: 0,
            log_key: log::key(name, labels),
            earlier_keys: labels.is_empty().then(|| earlier::keys(name)),
            state: State::Unread,
            ledger: None,
            ids: VecDeque::new(),
            bytes: (0, 0),
            summarized: None,
            earlier: None,
            lost_count: None,
            charges: VecDeque::new(),
        }
    }

    /// Whether the whole log must be [read](Self::ask_to_read) before a [post](Self::ask_to_post).
    pub(super) fn is_unread(&self) -> bool {
        matches!(self.state, State::Unread)
    }

    /// Whether it has something to post even if its key has not.
    pub(super) fn has_business(&self) -> bool {
        matches!(self.state, State::Frozen) || self.earlier.is_some() || self.lost_count.is_some()
    }

    pub(super) fn forget_place(&mut self) {
        self.state = State::Unread;
    }

    pub(super) fn ask_to_read(&self, commands: &mut Pipeline) {
        commands.cmd("XRANGE").arg(&self.log_key).arg("-").arg("+");
        if let Some([state, sends]) = &self.earlier_keys {
            commands.get(state).lrange(sends, 0, -1);
        }
    }

    pub(super) fn take_reading(
        &mut self,
        replies: Vec<Value>,
        posted: Option<&Posted>,
        store_time: Tick,
        now: Tick,
    ) -> Result<Outcome, Fault> {
        let mut replies = replies.into_iter();
        let entries = log::entries(replies.next())?;
        if let Some(outcome) = self.replay_all(&entries, posted, now)? {
            return Ok(outcome);
        }
        let mut ages = Vec::new();
        if self.ledger.is_none() && self.earlier_keys.is_some() {
            let state = earlier::state(replies.next(), store_time)?;
            ages = earlier::ages_of_sends(replies.next(), state.map_or(store_time, |it| it.1))?;
            self.earlier = state.map(|(earlier, _)| earlier);
        }
        self.state = State::Unstarted(ages, store_time);
        Ok(Outcome::Missed { counted: false })
    }

    /// Asks to append a report, and to read what has come before it.
    pub(super) fn ask_to_post(
        &mut self,
        commands: &mut Pipeline,
        mut report: Report,
        asked: Tick,
    ) -> Posted {
        let from = match mem::replace(&mut self.state, State::Following) {
            State::Unstarted(ages, at) => {
                let own = (self.member, &report.limits[..]);
                self.ledger
                    .get_or_insert_with(|| Ledger::first(own, self.earlier.take(), ages, at));
                self.ask_to_start(commands)
            }
            State::Frozen => self.ask_to_start(commands.del(&self.log_key)),
            State::Unread | State::Following => self.ask_to_tidy(commands),
        };
        report.news.count_floor = report.news.count_floor.max(self.lost_count.take().unwrap_or(0));
        for (sent, _) in &mut report.news.refunds {
            let charge = self.charges.get(self.charges.partition_point(|it| it.0 < *sent));
            *sent = charge.map_or(0, |&(_, there)| there);
        }
        self.posts += 1;
        let (member, number) = (self.member, self.posts);
        let post = Post { member, number, report, earlier: self.earlier.take() };
        log::append(commands, &self.log_key, Kind::Post, &post);
        let lifetime = self.ledger.as_ref().map_or(0, Ledger::lifetime);
        commands.pexpire(&self.log_key, (lifetime / MILLISECOND) as i64);
        commands.cmd("XRANGE").arg(&self.log_key).arg(from).arg("+");
        if let Some([state, _]) = &self.earlier_keys {
            commands.get(state);
        }
        Posted { report: post.report, asked, id: None }
    }

    /// Returns where to read from.
    fn ask_to_start(&mut self, commands: &mut Pipeline) -> String {
        log::append(commands, &self.log_key, Kind::Start, &self.ledger.as_ref().map(Ledger::save));
        self.ids.clear();
        "-".into()
    }

    /// Entries go only once their summary has been seen in the log. Returns where to read from.
    fn ask_to_tidy(&mut self, commands: &mut Pipeline) -> String {
        if let Some(summarized) = self.summarized.take() {
            let needless = self.ids.partition_point(|&id| id < summarized).saturating_sub(SLACK);
            if needless > 0 {
                let ids: Vec<_> = self.ids.drain(..needless).map(|id| id.to_string()).collect();
                commands.cmd("XDEL").arg(&self.log_key).arg(ids);
            }
        }
        // Members differ in how soon, so that they don't all write one at once.
        let due = self.bytes.0.max(SUMMARY_AFTER) / 64 * (64 + self.member as usize % 64);
        if self.bytes.1 > due {
            log::append(
                commands,
                &self.log_key,
                Kind::Summary,
                &self.ledger.as_ref().map(Ledger::save),
            );
        }
        self.ids.back().map_or("-".into(), Id::to_string)
    }

    pub(super) fn take_posting(
        &mut self,
        mut replies: Vec<Value>,
        posted: &mut Posted,
        store_time: Tick,
        now: Tick,
    ) -> Result<Outcome, Fault> {
        let earlier = self.earlier_keys.as_ref().and_then(|_| replies.pop());
        let (range, _expiry, id) = (replies.pop(), replies.pop(), replies.pop());
        let id = Id::parse(&read::<String>(id)?)?;
        posted.id = Some(id);
        let entries = log::entries(range)?;
        let outcome = match (self.ids.back(), entries.split_first()) {
            (None, _) => self.replay_all(&entries, Some(posted), now)?,
            (Some(&last), Some((first, new))) if first.id == last => {
                Some(self.replay(new, Some(posted), now)?)
            }
            // It has fallen behind the log's start, or the store has lost the log.
            _ => None,
        };
        let (Some(outcome), Some(ledger)) = (outcome, &self.ledger) else {
            self.state = State::Unread;
            return Ok(Outcome::Unfinished);
        };
        if store_time + SECOND < id.time() {
            self.state = State::Frozen;
        }
        // Now that the log has started, damage to version 1's entry harms nobody.
        let earlier = earlier::state(earlier, store_time).unwrap_or_default();
        self.earlier = earlier.map(|(earlier, _)| earlier).filter(|it| !ledger.knows(it));
        Ok(outcome)
    }

    /// Makes the ledger afresh from a whole log. `None` if that has nothing to start from.
    fn replay_all(
        &mut self,
        entries: &[Entry],
        posted: Option<&Posted>,
        now: Tick,
    ) -> Result<Option<Outcome>, Fault> {
        let Some((ledger, index)) = starting_point(entries)? else { return Ok(None) };
        if let Some(lost) = self.ledger.take().filter(|old| old.start() != ledger.start()) {
            let (was, is) = (lost.month(), ledger.month());
            self.lost_count =
                Some(was.count).filter(|&count| was.span == is.span && count > is.count);
        }
        self.ids = entries[..=index].iter().map(|entry| entry.id).collect();
        (self.ledger, self.state) = (Some(ledger), State::Following);
        (self.bytes, self.summarized) = ((0, 0), None);
        self.replay(&entries[index + 1..], posted, now).map(Some)
    }

    fn replay(
        &mut self,
        entries: &[Entry],
        posted: Option<&Posted>,
        now: Tick,
    ) -> Result<Outcome, Fault> {
        let ledger = self.ledger.get_or_insert_default();
        let own = posted.and_then(|posted| posted.id);
        let mut verdict: Option<Verdict> = None;
        for entry in entries {
            self.ids.push_back(entry.id);
            match entry.kind {
                Kind::Post => {
                    self.bytes.1 += entry.json.len();
                    let judged = ledger.take(entry.id, &entry.parse()?);
                    verdict = verdict.or((own == Some(entry.id)).then_some(judged));
                }
                Kind::Summary => {
                    self.bytes = (entry.json.len(), 0);
                    self.summarized = Some(Ledger::restore(entry.parse()?).after());
                    ledger.pass(entry.id);
                }
                Kind::Start => ledger.pass(entry.id),
            }
        }
        let (Some(verdict), Some(posted)) = (verdict, posted) else {
            let taken_in = ledger.start()..=ledger.after();
            return Ok(Outcome::Missed { counted: own.is_some_and(|id| taken_in.contains(&id)) });
        };
        if posted.report.news.sent.cost > 0 {
            self.charges.drain(..self.charges.len().saturating_sub(CHARGES));
            self.charges.push_back((posted.asked, verdict.at));
        }
        Ok(Outcome::Answered(ledger.answer(verdict, posted.asked, now)))
    }
}

/// The earliest summary whose place is still in the log, or else the start; and that place.
fn starting_point(entries: &[Entry]) -> Result<Option<(Ledger, usize)>, Fault> {
    for summary in entries.iter().filter(|entry| entry.kind == Kind::Summary) {
        let ledger = Ledger::restore(summary.parse()?);
        if let Ok(index) = entries.binary_search_by_key(&ledger.after(), |entry| entry.id) {
            return Ok(Some((ledger, index)));
        }
    }
    let Some(index) = entries.iter().position(|entry| entry.kind == Kind::Start) else {
        return Ok(None);
    };
    let mut ledger = Ledger::restore(entries[index].parse()?);
    ledger.start_at(entries[index].id);
    Ok(Some((ledger, index)))
}
