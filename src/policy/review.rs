//! What a valid policy comes to: its likely mistakes, and the longest that a call can take.

use std::time::Duration;

use super::Policy;
use super::condition::Condition;
use super::rule::Rule;
use super::settings::Settings;
use crate::base::stop::Spoken;
use crate::base::time::scale;

/// Each rule is compared with all before it, so only this many bytes of rules are.
const MAX_COMPARED: usize = 64 * 1024;

impl Policy {
    /// What is legal but likely a mistake: one printable line each, which starts with the key.
    ///
    /// Inherited rules draw no warning, since overriding them is what a policy's own are for.
    ///
    /// ```
    /// let policy = redial::Policy::from_json(r#"{"attempt_timeout_ms": 30000}"#)?;
    /// assert!(policy.warnings()[0].starts_with("attempt_timeout_ms: 30s is under"));
    /// # Ok::<(), redial::PolicyError>(())
    /// ```
    pub fn warnings(&self) -> Vec<String> {
        let settings = self.settings();
        let mut warnings = settings.timing_warnings();
        let mut bytes = 0;
        for (index, rule) in settings.rules[..self.0.own_rules].iter().enumerate() {
            bytes += self.0.document["rules"][index].to_string().len();
            let earlier = if bytes <= MAX_COMPARED { &settings.rules[..index] } else { &[] };
            let problem =
                settings.unmatchable(rule).map(String::from).or_else(|| shadowed(rule, earlier));
            warnings.extend(problem.map(|problem| format!("rules[{index}]: {problem}")));
        }
        warnings
    }

    /// The longest that a call with the default options can take: every attempt runs to its
    /// timeout, and every wait is the longest allowed.
    ///
    /// It leaves out the time that a call queues for the rate limit or for another call's pause.
    ///
    /// ```
    /// // Three attempts of 180 s, and two hints of 120 s.
    /// assert_eq!(redial::Policy::expand().longest_call().as_secs(), 780);
    /// ```
    pub fn longest_call(&self) -> Duration {
        let settings = self.settings();
        let rules = || settings.rules.iter();
        let asked = if settings.hints.is_empty() && rules().all(|rule| rule.hints.is_empty()) {
            rules().filter_map(|rule| rule.fallback).max().map_or(0, |most| settings.spread(most))
        } else {
            settings.max_wait
        };
        let waits: Duration = (1..settings.max_attempts)
            .map(|retry| settings.backoff.before_retry(retry).max(asked).min(settings.max_wait))
            .map(Duration::from_nanos)
            .sum();
        let whole = Duration::from_nanos(settings.attempt_timeout) * settings.max_attempts + waits;
        settings.deadline.map_or(whole, |deadline| whole.min(Duration::from_nanos(deadline)))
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
            let backoff = self.backoff.before_retry(1);
            let least = backoff.saturating_sub(scale(backoff, self.backoff.jitter));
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

    /// Why a rule asks for something that is never there.
    fn unmatchable(&self, rule: &Rule) -> Option<&'static str> {
        let needs_a_value = |condition: &Condition| !condition.passes(None);
        let needs_tag = rule.tag.as_ref().is_some_and(needs_a_value);
        let needs_body = needs_tag || rule.body.iter().any(|(_, wanted)| needs_a_value(wanted));
        if needs_tag && self.tag.is_empty() {
            Some("can never match: it tests the tag, but the policy's `tag` names none")
        } else if needs_body && rule.statuses.iter().any(|range| *range.start() < 400) {
            Some("can never match under status 400, where the body and its tag are not read")
        } else {
            None
        }
    }
}

/// Says which earlier rules take every reply that `rule` fits, if they do.
fn shadowed(rule: &Rule, earlier: &[Rule]) -> Option<String> {
    let mut statuses: Vec<_> = (200..=999).filter(|&status| rule.covers(status)).collect();
    let mut failures = rule.failures.clone();
    let mut takers = Vec::new();
    for (index, other) in earlier.iter().enumerate().filter(|(_, other)| implies(rule, other)) {
        let before = statuses.len() + failures.len();
        statuses.retain(|&status| !other.covers(status));
        failures.retain(|&failure| !other.fits_failure(failure));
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
    other.tag.iter().all(|wanted| rule.tag.iter().any(|given| given.implies(wanted)))
        && all(&rule.headers, &other.headers)
        && all(&rule.body, &other.body)
}
