//! What a valid policy comes to: its likely mistakes, and the longest that a call can take.

use std::time::Duration;

use serde_json::Value;

use super::condition::Condition;
use super::load::Policy;
use super::rule::{Action, Rule};
use super::settings::Settings;
use crate::base::stop::Spoken;
use crate::base::text::Printable;

/// Each rule is compared with all before it, so only this many bytes of rules are.
const MAX_COMPARED: usize = 64 * 1024;

const NO_PARENT: &str = "extends: it is missing, so the policy inherits `expand`, which is made for \
    one API and allows 60 requests a minute; write \"http\" for any other API";

impl Policy {
    /// What is legal but likely a mistake: one printable line each, which starts with the key.
    ///
    /// Inherited rules draw no warning, since overriding them is what a policy's own are for.
    ///
    /// ```
    /// let policy = redial::Policy::from_json(r#"{"extends": "expand", "attempt_timeout_ms": 30000}"#)?;
    /// assert!(policy.warnings()[0].starts_with("attempt_timeout_ms: 30s is under"));
    /// # Ok::<(), redial::PolicyError>(())
    /// ```
    pub fn warnings(&self) -> Vec<String> {
        let settings = self.settings();
        let mut warnings = settings.timing_warnings();
        let own = self.own();
        if own.get("extends").is_none() {
            warnings.push(NO_PARENT.into());
        }
        for key in ["tag", "hints", "advertised"] {
            warnings.extend(idle_star(key, &own[key]).map(|problem| format!("{key}: {problem}")));
        }
        let written = own["rules"].as_array().map_or(&[][..], Vec::as_slice);
        let (rules, mut bytes) = (Vec::from_iter(settings.rules.all.iter().map(|it| &**it)), 0);
        let throttles = rules[written.len()..].iter().filter(|it| it.action == Action::Throttle);
        // 429 comes first, as the status that a reader expects to hear of.
        let statuses = [429].into_iter().chain(200..=999);
        let throttled = Vec::from_iter(
            statuses.filter(|&status| throttles.clone().any(|it| it.covers(status))),
        );
        for (index, written) in written.iter().enumerate() {
            bytes += written.to_string().len();
            let (rule, earlier) =
                (rules[index], &rules[..if bytes <= MAX_COMPARED { index } else { 0 }]);
            let problems = [
                settings.lacks_a_tag(rule),
                idle_star("", written),
                shadowed(rule, earlier),
                idle_wait(rule),
                resent_success(rule, earlier),
                swallowed_throttle(rule, earlier, &throttled),
            ];
            warnings
                .extend(problems.into_iter().flatten().map(|it| format!("rules[{index}]: {it}")));
        }
        warnings
    }

    /// The longest that a call with the default options can take: every attempt runs to its
    /// timeout, every wait is the longest allowed, and the call queues for all of `max_queue_ms`.
    ///
    /// It is [`Duration::MAX`] for a policy with neither `max_queue_ms` nor `deadline_ms`, since a
    /// call then queues for as long as those before it need. Time in which an upload is moving
    /// comes on top, up to the deadline.
    ///
    /// ```
    /// let policy = redial::Policy::from_json(r#"{"extends": "http", "max_queue_ms": 30000}"#)?;
    /// // Three attempts of 60 s, two hints of 120 s, and the queue.
    /// assert_eq!(policy.longest_call().as_secs(), 450);
    /// # Ok::<(), redial::PolicyError>(())
    /// ```
    pub fn longest_call(&self) -> Duration {
        let settings = self.settings();
        let deadline = settings.deadline.map_or(Duration::MAX, Duration::from_nanos);
        let Some(queue) = settings.max_queue.map(Duration::from_nanos) else { return deadline };
        let rules = || settings.rules.all.iter();
        let reads_hints = !settings.rules.hints.is_empty()
            || rules().any(|rule| !rule.hints.is_empty())
            || settings.rules.advertised.gives_resets();
        let asked = if !reads_hints {
            rules().filter_map(|rule| rule.fallback).max().map_or(0, |most| settings.spread(most))
        } else {
            settings.max_wait
        };
        let waits: Duration = (1..settings.max_attempts)
            .map(|retry| settings.backoff.before_retry(retry).max(asked).min(settings.max_wait))
            .map(Duration::from_nanos)
            .sum();
        let attempts = Duration::from_nanos(settings.attempt_timeout) * settings.max_attempts;
        deadline.min(attempts + waits + queue)
    }
}

impl Settings {
    fn timing_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let needed = self.server_deadline.map_or(0, |server| server.classification_ends);
        for (key, allowed) in
            [("attempt_timeout_ms", Some(self.attempt_timeout)), ("deadline_ms", self.deadline)]
        {
            warnings.extend(allowed.filter(|&allowed| allowed < needed).map(|allowed| {
                format!(
                    "{key}: {} is under the {} of server_deadline, so a call can abandon work that is still running",
                    Spoken(allowed),
                    Spoken(needed),
                )
            }));
        }
        if self.max_attempts > 1 {
            let least = self.backoff.least(self.backoff.before_retry(1));
            if least > self.max_wait {
                warnings.push(
                    "max_wait_ms: it is under the first backoff, so no call is retried".into(),
                );
            }
            if self.deadline.is_some_and(|deadline| deadline < least + self.min_attempt) {
                warnings.push(
                    "deadline_ms: it is under the first backoff plus min_attempt_ms, so no call is retried".into(),
                );
            }
        }
        warnings
    }

    fn lacks_a_tag(&self, rule: &Rule) -> Option<String> {
        let needs_tag = rule.tag.as_ref().is_some_and(|wanted| !wanted.passes(None));
        (needs_tag && self.rules.tag.is_empty())
            .then(|| "can never match: it tests the tag, but the policy's `tag` names none".into())
    }
}

/// Finds a `*` that was meant as a wildcard where it is none, in the value of `key` as it was written.
fn idle_star(key: &str, value: &Value) -> Option<String> {
    let check = |text: &str| {
        let is_pointer = text.starts_with('/');
        let is_idle = |part: &str| part.contains('*') && !(is_pointer && part == "*");
        text.split('/').any(is_idle).then(|| {
            format!(
                "the * in `{}` matches only a *; it is a wildcard in a path, and as a whole segment of a pointer",
                Printable(text),
            )
        })
    };
    match value {
        _ if matches!(key, "path" | "why") => None,
        Value::String(text) => check(text),
        Value::Array(items) => items.iter().find_map(|item| idle_star(key, item)),
        Value::Object(keys) => {
            keys.iter().find_map(|(key, value)| check(key).or_else(|| idle_star(key, value)))
        }
        _ => None,
    }
}

fn idle_wait(rule: &Rule) -> Option<String> {
    let action = rule.action.as_str();
    let never_waits = matches!(rule.action, Action::Done | Action::Reject);
    if !rule.hints.is_empty() && never_waits {
        Some(format!("its hints do nothing, since the action {action} reads none"))
    } else if !rule.hints.is_empty() && rule.statuses.is_empty() {
        Some("its hints do nothing, since a failure brings no response".into())
    } else if rule.fallback.is_some() && (never_waits || rule.action == Action::Unknown) {
        Some(format!("its fallback_ms does nothing, since the action {action} never waits"))
    } else {
        None
    }
}

/// Finds a 2xx that is sent again though nothing in it shows an error.
fn resent_success(rule: &Rule, earlier: &[&Rule]) -> Option<String> {
    let asks_for_nothing = |rule: &Rule| {
        let conditions =
            rule.headers.iter().map(|it| &it.1).chain(rule.body.iter().map(|it| &it.1));
        conditions.chain(&rule.tag).chain(&rule.text).all(|wanted| wanted.passes(None))
    };
    let resends = matches!(rule.action, Action::Retry | Action::Throttle | Action::Unsure);
    (resends && asks_for_nothing(rule)).then_some(())?;
    let status = (200..300).find(|&status| decides(rule, earlier, status))?;
    Some(format!("it sends a plain {status} again; add a condition that shows an error"))
}

/// Finds a status that an inherited rule throttles, and that a class or a range takes in passing.
fn swallowed_throttle(rule: &Rule, earlier: &[&Rule], throttled: &[u16]) -> Option<String> {
    (rule.action != Action::Throttle && !rule.reads_response()).then_some(())?;
    let is_named = |status| rule.statuses.contains(&(status..=status));
    let status = throttled.iter().find(|&&it| !is_named(it) && decides(rule, earlier, it))?;
    Some(format!(
        "it also takes {status}, which an inherited rule may throttle; leave that status out, or name it to confirm this"
    ))
}

/// Whether `rule` covers the status, and no earlier rule is sure to take it first.
fn decides(rule: &Rule, earlier: &[&Rule], status: u16) -> bool {
    rule.covers(status) && !earlier.iter().any(|other| other.covers(status) && implies(rule, other))
}

/// Says which earlier rules take every reply that `rule` fits, if they do.
fn shadowed(rule: &Rule, earlier: &[&Rule]) -> Option<String> {
    let mut statuses: Vec<_> = (200..=999).filter(|&status| rule.covers(status)).collect();
    let mut failures = rule.failures.clone();
    let mut takers = Vec::new();
    for (index, other) in earlier.iter().enumerate().filter(|(_, other)| implies(rule, other)) {
        let before = statuses.len() + failures.len();
        statuses.retain(|&status| !other.covers(status));
        failures.retain(|&failure| !other.failures.contains(&failure));
        let left = statuses.len() + failures.len();
        takers.extend((left < before).then(|| format!("rules[{index}]")));
        if left == 0 {
            return Some(format!("can never match: its replies all go to {}", takers.join(", ")));
        }
    }
    None
}

/// Whether a response that meets the conditions of `rule` is sure to meet those of `other`.
fn implies(rule: &Rule, other: &Rule) -> bool {
    fn all<K: PartialEq>(given: &[(K, Condition)], wanted: &[(K, Condition)]) -> bool {
        wanted.iter().all(|(place, wanted)| {
            given.iter().any(|(at, given)| at == place && given.implies(wanted))
        })
    }
    fn one(given: &Option<Condition>, wanted: &Option<Condition>) -> bool {
        wanted.iter().all(|wanted| given.iter().any(|given| given.implies(wanted)))
    }
    other.fits_routes(rule.route)
        && other.idempotent.is_none_or(|it| rule.idempotent == Some(it))
        && other.earlier_may_have_run.is_none_or(|it| rule.earlier_may_have_run == Some(it))
        && one(&rule.tag, &other.tag)
        && one(&rule.text, &other.text)
        && all(&rule.headers, &other.headers)
        && all(&rule.body, &other.body)
}
