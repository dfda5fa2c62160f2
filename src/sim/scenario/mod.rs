//! Scenarios: calls on one key, with the replies that each gets. `docs/scenarios.md` has the format.

mod expect;
mod play;
mod record;
mod script;

pub use play::Moment;
pub use record::{CallRecord, Replay, SendRecord};

use serde_json::Value;

use self::script::Script;
use crate::Policy;
use crate::base::node::{self, Node};
use crate::base::text::{json_text, without_bom};

/// A set of calls on one API key, with the replies that each gets.
///
/// ```
/// use redial::sim::Scenario;
///
/// let file = r#"{"name": "busy", "calls": [{"replies": [{"status": 529}, {"status": 200}]}]}"#;
/// let replay = Scenario::read_all(file)?[0].play()?;
/// assert_eq!((replay.calls[0].end, replay.calls[0].sends.len()), ("done", 2));
/// # Ok::<(), redial::sim::ScenarioError>(())
/// ```
#[derive(Debug)]
pub struct Scenario {
    line: usize,
    /// Read afresh for each play, since a file may hold many thousands.
    policy: Value,
    script: Script,
}

/// Why a scenario file was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ScenarioError {
    line: usize,
    problem: String,
}

impl Scenario {
    /// The size of the largest file that [`read_all`](Self::read_all) reads: 256 MiB.
    pub const MAX_FILE: usize = 256 << 20;

    /// Reads a file of one scenario a line. Blank lines are skipped.
    ///
    /// # Errors
    /// If the file is too large or has no scenario, or a scenario or its policy is invalid. The
    /// error names the line and the key.
    pub fn read_all(file: impl AsRef<[u8]>) -> Result<Vec<Self>, ScenarioError> {
        let refuse = |problem: &str| ScenarioError { line: 1, problem: problem.into() };
        if file.as_ref().len() > Self::MAX_FILE {
            return Err(refuse("the file is over the limit of 256 MiB"));
        }
        let scenarios = (1..)
            .zip(json_text(file.as_ref()).map_err(refuse)?.split(|&byte| byte == b'\n'))
            .filter(|(_, text)| !text.trim_ascii().is_empty())
            .map(|(line, text)| {
                Self::read(line, text).map_err(|problem| ScenarioError { line, problem })
            })
            .collect::<Result<Vec<_>, _>>()?;
        if scenarios.is_empty() {
            return Err(refuse("the file has no scenario"));
        }
        Ok(scenarios)
    }

    fn read(line: usize, text: &[u8]) -> Result<Self, String> {
        // Files that were joined end to end have a byte-order mark on later lines too.
        let json = node::parse(without_bom(text)).map_err(|error| {
            let hint = if error.is_eof() { "; a scenario must fit on one line" } else { "" };
            format!("{error}{hint}")
                .replace(" line 1 column ", " column ")
                .replace(" at line 1", "")
        })?;
        let policy = json["policy"].clone();
        let script = Script::read(&Node::root(&json), &read_policy(&policy)?);
        Ok(Self { line, policy, script: script.map_err(|error| error.to_string())? })
    }

    /// The scenario's name.
    pub fn name(&self) -> &str {
        &self.script.name
    }

    /// What it is meant to show, if it says.
    pub fn why(&self) -> Option<&str> {
        self.script.why.as_deref()
    }

    /// Replaces its seed. Expectations hold for every seed.
    pub fn set_seed(&mut self, seed: u64) {
        self.script.seed = seed;
    }

    /// Plays it, and checks its expectations.
    ///
    /// # Errors
    /// If it runs past 50 million steps or 200 years.
    pub fn play(&self) -> Result<Replay, ScenarioError> {
        self.play_observed(|_| {})
    }

    /// Like [`play`](Self::play), and shows `observe` each send, reply, wait and end in order.
    pub fn play_observed(
        &self,
        mut observe: impl FnMut(Moment<'_>),
    ) -> Result<Replay, ScenarioError> {
        let refuse = |problem| ScenarioError { line: self.line, problem };
        let policy = read_policy(&self.policy).map_err(refuse)?;
        let calls = play::play(&self.script, policy, &mut observe)
            .map_err(|overrun| refuse(format!("the scenario {overrun}")))?;
        let mut unmet = Vec::new();
        for (((call, start), record), number) in self.script.starts().zip(&calls).zip(1..) {
            let own = call.expect.unmet_by_call(start, record);
            unmet.extend(own.iter().map(|it| format!("call {number}: {it}")));
        }
        unmet.extend(self.script.expect.unmet_by_all(&calls));
        Ok(Replay { name: self.name().into(), calls, unmet })
    }
}

fn read_policy(json: &Value) -> Result<Policy, String> {
    if json.is_null() {
        return Ok(Policy::default());
    }
    Policy::from_document(json.clone()).map_err(|error| format!("policy: {error}"))
}
