//! `redial decide`

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use redial::{CallOptions, Decision, Failure, Policy, Reply, Request, Situation, driver};
use serde::Serialize;

use crate::output::{self, Result};
use crate::{curl, input};

/// `EX_TEMPFAIL` in `sysexits.h`.
const RETRY: u8 = 75;

/// The most of a success that is read for the sake of the pipe's writer: a stream may never end.
const MAX_DRAINED: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 done, 75 retry, 1 stop, 2 unreadable input")]
pub struct Args {
    /// What `curl -i` printed; - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// A built-in policy or a policy file
    #[arg(long, value_name = "NAME|FILE", default_value = "expand")]
    policy: PathBuf,
    /// The number of the attempt that the response answers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    attempt: u32,
    /// Sending the request twice is harmless
    #[arg(long)]
    idempotent: bool,
    /// The request's method, which may show that it is idempotent
    #[arg(long, value_name = "METHOD")]
    method: Option<String>,
    /// The request's URL or path, for the rules that ask about it
    #[arg(long, value_name = "URL", requires = "method")]
    url: Option<String>,
    /// An earlier attempt may have run
    #[arg(long)]
    may_have_run: bool,
    /// curl's exit status, so that a failed exchange is decided too
    #[arg(long, value_name = "N", default_value_t = 0)]
    curl_exit: u8,
    /// Seed the jitter, to get the same wait each time
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print the decision as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report<'a> {
    step: &'static str,
    wait_ms: Option<u128>,
    end: Option<&'static str>,
    retry_in_ms: Option<u128>,
    status: Option<u16>,
    tag: Option<&'a str>,
    may_have_run: bool,
    message: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if input::is_stdin(&args.file) && input::is_stdin(&args.policy) {
        return Err("the policy and the response can't both come from standard input".into());
    }
    let policy = input::policy(&args.policy)?;
    let text = input::read(&args.file, curl::MAX_INPUT)?;
    let failure = curl::failure(args.curl_exit);
    let response = match curl::parse(&text) {
        Err(error) if failure.is_none() => return Err(input::about(&args.file, error).into()),
        parsed => parsed.ok(),
    };

    let seed = args.seed.unwrap_or_else(driver::seed);
    let mut situation = Situation::new(args.attempt, driver::now(), seed);
    situation.options = args.options(&policy);
    situation.may_have_run = args.may_have_run;
    // An error's head is an answer, even if its body broke off.
    let answer = response.as_ref().filter(|response| failure.is_none() || response.status >= 400);
    let reply = match answer {
        Some(answer) => {
            situation.redirected = answer.redirected;
            Reply::response(answer.status, &answer.headers, answer.body)
        }
        None => {
            situation.redirected = response.as_ref().and_then(curl::Response::redirected_so_far);
            failure.unwrap_or(Failure::Interrupted).into()
        }
    };
    let decision = redial::decide(&policy, reply, &situation)?;
    Report::new(&decision, answer.map(|answer| answer.status)).print(args.json)?;

    if decision == Decision::Done && text.len() > curl::MAX_INPUT && input::is_stdin(&args.file) {
        // A closed pipe would fail curl, and cut short the copy that a `tee` is saving.
        io::copy(&mut io::stdin().take(MAX_DRAINED), &mut io::sink())?;
    }
    Ok(match decision {
        Decision::Done => ExitCode::SUCCESS,
        Decision::Retry(_) => ExitCode::from(RETRY),
        Decision::Stop(_) => ExitCode::FAILURE,
    })
}

impl Args {
    fn options(&self, policy: &Policy) -> CallOptions {
        let options = CallOptions::new();
        let options = if self.idempotent { options.idempotent(true) } else { options };
        let Some(method) = &self.method else { return options };
        let url = self.url.as_deref().unwrap_or_default();
        options.describe(policy, &Request::new(&method.to_ascii_uppercase(), url))
    }
}

impl<'a> Report<'a> {
    fn new(decision: &'a Decision, status: Option<u16>) -> Self {
        let plain = Self { status, ..Self::default() };
        match decision {
            Decision::Done => Self {
                step: "done",
                end: Some("done"),
                message: format!(
                    "the response is the answer (status {})",
                    status.unwrap_or_default()
                ),
                ..plain
            },
            Decision::Retry(retry) => Self {
                step: "retry",
                wait_ms: Some(whole_millis(retry.delay())),
                tag: retry.tag(),
                may_have_run: retry.may_have_run(),
                message: retry.to_string(),
                ..plain
            },
            Decision::Stop(stop) => Self {
                step: "stop",
                end: Some(stop.reason().as_str()),
                retry_in_ms: stop.retry_in().map(whole_millis),
                tag: stop.tag(),
                may_have_run: stop.may_have_run(),
                message: stop.to_string(),
                ..plain
            },
        }
    }

    fn print(&self, json: bool) -> Result<()> {
        let mut out = output::stdout();
        match self.end.filter(|&end| end != self.step) {
            _ if json => writeln!(out, "{}", output::json(self)?),
            Some(end) => writeln!(out, "{} ({end}): {}", self.step, self.message),
            None => writeln!(out, "{}: {}", self.step, self.message),
        }?;
        Ok(out.flush()?)
    }
}

/// Rounded up, so that a script that sleeps this long never undercuts a hint.
fn whole_millis(wait: Duration) -> u128 {
    wait.as_nanos().div_ceil(1_000_000)
}
