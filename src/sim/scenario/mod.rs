//! Scenarios: calls on one key, with the replies that each gets. `docs/scenarios.md` has the format.

mod expect;
mod play;
mod record;
mod script;

pub use play::Moment;
pub use record::{CallRecord, Replay, SendRecord};

use crate::base::text::json_text;
use crate::{Policy, Printable};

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
    script: script::Script,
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
                let invalid = |problem| ScenarioError { line, problem };
                let script = script::read(text)
                    .map_err(|problem| invalid(Printable(&problem).to_string()))?;
                let scenario = Self { line, script };
                scenario.policy().map(|_| scenario)
            })
            .collect::<Result<Vec<_>, _>>()?;
        if scenarios.is_empty() {
            return Err(refuse("the file has no scenario"));
        }
        Ok(scenarios)
    }

    /// Read afresh for each play, since a file may hold many thousands.
    fn policy(&self) -> Result<Policy, ScenarioError> {
        let Some(json) = &self.script.policy else { return Ok(Policy::default()) };
        Policy::from_json(json.get())
            .map_err(|error| ScenarioError { line: self.line, problem: format!("policy: {error}") })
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
        self.script.seed = Some(seed);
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
        let calls = play::play(&self.script, &self.policy()?, &mut observe).map_err(|overrun| {
            ScenarioError { line: self.line, problem: format!("the scenario {overrun}") }
        })?;
        let mut unmet = Vec::new();
        for (((call, start), record), number) in self.script.starts().zip(&calls).zip(1..) {
            unmet.extend(call.expect.unmet(start, record).map(|it| format!("call {number}: {it}")));
        }
        unmet.extend(self.script.expect.unmet(&calls));
        Ok(Replay { name: self.name().into(), calls, unmet })
    }
}
