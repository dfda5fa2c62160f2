//! How the built-in policies fare against many simulated servers: a tool for work on admission.

mod crowd;
mod draw;
mod everyday;
mod random;
#[path = "../../tests/crowds/score.rs"]
mod score;
#[path = "../../tests/crowds/targets.rs"]
mod targets;

use std::error::Error;
use std::io::{BufWriter, Write};
use std::{env, fs, io};

use random::Sample;
use redial::sim::{Trace, TraceEvent, Workload};
use redial::{Policy, Step, Usage};
use score::{Score, UNDESCRIBED, builtin, crowd_rows, everyday_rows};
use serde_json::Value;

const USAGE: &str = "\
survey rows [SEEDS] [TEXT...]    the built-in workloads whose names hold any TEXT, against their targets
survey random [COUNT] [TAG...]   those of the first COUNT drawn servers that have every TAG
survey quick [TAG...]            the same for the small ones among the first 1,600
survey run WORKLOAD [SEEDS]      one workload: NAME, NAME:undescribed, a drawn server's number, or a file
survey show WORKLOAD             its file
survey trace WORKLOAD [SEED]     every send, reply, new wait and stop of one run";

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    let args: Vec<_> = env::args().skip(1).collect();
    let words: Vec<_> = args.iter().map(String::as_str).collect();
    let out = &mut io::stdout().lock();
    match words[..] {
        ["rows", ref rest @ ..] => rows(counted(rest, 20), out),
        ["random", ref rest @ ..] => {
            let (count, tags) = counted(rest, 1_000);
            Ok(random::survey(count, tags, out)?)
        }
        ["quick", ref tags @ ..] => Ok(random::survey(1_600, &[&["small"], tags].concat(), out)?),
        ["run", name, ref rest @ ..] => run(name, counted(rest, 1).0, out),
        ["show", name] => Ok(writeln!(out, "{:#}", document(name)?)?),
        ["trace", name, ref rest @ ..] => trace(name, counted(rest, 1).0, &mut BufWriter::new(out)),
        _ => Ok(writeln!(out, "{USAGE}")?),
    }
}

/// The number that `words` start with, or else the usual one, and the other words.
fn counted<'a>(words: &'a [&'a str], usual: u64) -> (u64, &'a [&'a str]) {
    words.first().and_then(|word| word.parse().ok()).map_or((usual, words), |it| (it, &words[1..]))
}

fn document(name: &str) -> Result<Value> {
    if let Ok(number) = name.parse() {
        return Ok(random::draw(number).json);
    }
    match builtin(name) {
        Some(json) => Ok(json),
        None => Ok(serde_json::from_slice(&fs::read(name)?)?),
    }
}

fn rows((seeds, texts): (u64, &[&str]), out: &mut impl Write) -> Result {
    let keep = |label: &str| texts.is_empty() || texts.iter().any(|text| label.contains(text));
    let mut missed = 0;
    let everyday = everyday_rows(seeds, &keep).map(|row| (!row.label.ends_with(UNDESCRIBED), row));
    for (is_judged, row) in crowd_rows(seeds, &keep).map(|row| (true, row)).chain(everyday) {
        missed += u32::from(is_judged && !row.misses.is_empty());
        // A throttle pauses every undescribed call, so everyday targets don't bind them.
        writeln!(
            out,
            "{}",
            row.to_string().replace("MISS", if is_judged { "MISS" } else { "(no target)" })
        )?;
    }
    Ok(writeln!(out, "Rows that miss their targets: {missed}")?)
}

fn run(name: &str, seeds: u64, out: &mut impl Write) -> Result {
    if let Ok(number) = name.parse() {
        return Ok(writeln!(out, "{}", Sample::of(random::draw(number), seeds).line())?);
    }
    let workload = Workload::from_json(document(name)?.to_string())?;
    let [score, plain, ideal] =
        [Score::of, Score::plain, Score::ideal].map(|it| it(&workload, seeds));
    Ok(writeln!(out, "{}\n{}", score.beside_ideal(ideal.seconds), score.beside_plain(&plain))?)
}

fn trace(name: &str, seed: u64, out: &mut impl Write) -> Result {
    let (workload, mut written) = (Workload::from_json(document(name)?.to_string())?, Ok(()));
    workload.run_traced(&Policy::builtin(workload.policy())?, seed, |trace| {
        if let (Ok(()), Some(line)) = (&written, line(trace)) {
            written = writeln!(out, "{}", line.trim_end());
        }
    })?;
    Ok(written.and_then(|()| out.flush())?)
}

fn line(Trace { at, call, request, attempts, event, usage, .. }: &Trace<'_>) -> Option<String> {
    let (what, detail) = match event {
        TraceEvent::Step(Step::Send { .. }) => ("send".into(), String::new()),
        TraceEvent::Step(Step::Wait { expected, reason, is_new: true, .. }) => {
            ("wait".into(), format!("{} {expected:.2?}", reason.as_str()))
        }
        TraceEvent::Step(Step::Stop(stop)) => ("stop".into(), stop.reason().as_str().into()),
        TraceEvent::Step(_) => return None,
        TraceEvent::Response(status, headers) => {
            let headers = headers.iter().filter(|(name, _)| name != "date");
            let short = |name: &str| name.replace("x-ratelimit-", "");
            (
                status.to_string(),
                headers.map(|(name, value)| format!("{}={value} ", short(name))).collect(),
            )
        }
        TraceEvent::Failure(failure) => ("fail".into(), failure.as_str().into()),
    };
    let path = request
        .split_once(' ')
        .map_or("", |(_, url)| url.trim_start_matches("https://api.example.test"));
    let (at, Usage { in_flight, waiting, .. }) = (at.as_secs_f64(), usage);
    let rate = usage.learned_rate.map_or("-".into(), |rate| format!("{rate:.3}"));
    let cap = usage.learned_in_flight.map_or("-".into(), |cap| cap.to_string());
    Some(format!(
        "{at:9.3} #{call}.{attempts} {what:4} {path} out={in_flight} queued={waiting} rate={rate} cap={cap} {detail}"
    ))
}
