//! `redial simulate`

mod builtin;
mod comparison;
mod plot;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use redial::sim::Workload;
use redial::{Policy, Printable};

use self::comparison::{Comparison, Run};
use crate::input;
use crate::output::{self, Result};

/// A plot has a colour for each.
const MAX_POLICIES: usize = plot::COLOURS.len();
/// A run that is over sooner shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Args {
    /// A built-in workload or a workload file; - for standard input
    #[arg(value_name = "WORKLOAD", default_value = "mixed")]
    workload: PathBuf,
    /// A built-in policy, a baseline or a policy file; repeat it to compare several
    /// [default: the workload's own, docs, generic, plain]
    #[arg(long, value_name = "NAME|FILE")]
    policy: Vec<PathBuf>,
    /// Fixes every random draw
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    /// Also draw the figures over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// List the built-in workloads and the baselines
    #[arg(long, exclusive = true)]
    list: bool,
    /// Print a built-in workload or a baseline, as a start for your own
    #[arg(long, value_name = "NAME", exclusive = true)]
    show: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = output::stdout();
    if args.list {
        builtin::list(&mut out)?;
    } else if let Some(name) = &args.show {
        writeln!(out, "{}", builtin::document(name)?.trim_end())?;
    } else {
        let comparison = compare(&args)?;
        let print = if args.json { comparison::json } else { comparison::table };
        print(&comparison, &mut out)?;
        if let Some(path) = &args.plot {
            out.flush()?;
            fs::write(path, plot::svg(&comparison)?).map_err(|error| input::about(path, error))?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn compare(args: &Args) -> Result<Comparison> {
    if args.policy.len() > MAX_POLICIES {
        return Err(format!("--policy: expected at most {MAX_POLICIES} policies").into());
    }
    // This also keeps a slip of the arguments from overwriting a workload.
    if let Some(path) = &args.plot
        && !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("svg"))
    {
        return Err(input::about(path, "a plot is SVG; expected a name that ends in .svg").into());
    }
    let workload = builtin::workload(&args.workload)?;
    let usual: Vec<_> =
        [workload.policy()].iter().chain(&builtin::BASELINES).map(PathBuf::from).collect();
    let sources = if args.policy.is_empty() { &usual } else { &args.policy };
    let policies = sources.iter().map(|source| builtin::policy(source));
    let runs = (sources.iter().zip(policies.collect::<Result<Vec<_>>>()?))
        .map(|(source, policy)| measure(&workload, source, policy, args.seed))
        .collect::<Result<_>>()?;
    // Policies that drop calls can end where making every call would run past the limits.
    let ideal = workload.run_ideal(args.seed).ok();
    let name = args.workload.to_string_lossy().into();
    Ok(Comparison { name, workload, seed: args.seed, runs, ideal })
}

fn measure(workload: &Workload, source: &Path, policy: Option<Policy>, seed: u64) -> Result<Run> {
    let name = source.to_string_lossy().into_owned();
    let Some(policy) = policy else {
        return Ok(Run { policy: name, report: workload.run_plain(seed)? });
    };
    let bar = ProgressBar::with_draw_target(Some(workload.calls()), ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} calls")?)
        .with_message(Printable(&name).to_string());
    let mut is_hidden = true;
    let report = workload.run_observed(&policy, seed, |counts| {
        bar.set_position(counts.finished + counts.stopped);
        if is_hidden && bar.elapsed() > PROGRESS_DELAY {
            is_hidden = false;
            // This draws nothing unless it is a terminal.
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    });
    bar.finish_and_clear();
    let report = report.map_err(|error| format!("under {}, {error}", Printable(&name)))?;
    Ok(Run { policy: name, report })
}
