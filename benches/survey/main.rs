//! How the built-in policies fare against many simulated servers: a tool for work on learning.

mod draw;
#[path = "../../tests/crowds/targets.rs"]
mod targets;

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufWriter, Write};
use std::{env, fs, io};

use redial::sim::{Trace, TraceEvent, Workload};
use redial::{Policy, Step, Usage};
use targets::{ADVERTISED, BUCKETS, CAPS, NO_LIMIT, OUTAGES, Score, WINDOWS};

const USAGE: &str = "\
survey rows [SEEDS] [TEXT...]    the built-in crowds whose names hold any TEXT, against their targets
survey random [COUNT] [TAG...]   those of the first COUNT drawn servers that have every TAG; `small` is quick
survey run WORKLOAD [SEEDS]      one workload: a built-in's name, a drawn server's number, or a file
survey show WORKLOAD             its file
survey trace WORKLOAD [SEED]     every send, reply, new wait and stop of one run";

/// How many of the worst servers are listed, by each figure.
const WORST: usize = 8;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Figure = fn(&Score) -> f64;

const FIGURES: [(&str, Figure); 3] = [
    ("lost %", |score| (1.0 - score.finished) * 100.0),
    ("time", |score| score.time),
    ("429s %", |score| score.refusals * 100.0),
];

fn main() -> Result {
    let args: Vec<_> = env::args().skip(1).collect();
    let (numbers, words): (Vec<_>, Vec<_>) =
        args.iter().skip(1).map(String::as_str).partition(|arg| arg.parse::<u64>().is_ok());
    let count = |usual| numbers.first().map_or(Ok(usual), |number| number.parse());
    let seed = || args.get(2).map_or(Ok(1), |seed| seed.parse());
    let out = &mut io::stdout().lock();
    match (args.first().map(String::as_str), args.get(1)) {
        (Some("rows"), _) => rows(count(20)?, &words, out),
        (Some("random"), _) => random(count(300)?, &words, out),
        (Some("run"), Some(name)) => Ok(writeln!(out, "{}", Score::of(&workload(name)?, seed()?))?),
        (Some("show"), Some(name)) => Ok(writeln!(out, "{}", document(name)?.trim_end())?),
        (Some("trace"), Some(name)) => trace(&workload(name)?, seed()?, &mut BufWriter::new(out)),
        _ => Ok(writeln!(out, "{USAGE}")?),
    }
}

fn document(name: &str) -> Result<String> {
    if let Ok(number) = name.parse() {
        return Ok(format!("{:#}", draw::draw(number).json));
    }
    let builtin = format!("{}/../src/sim/workloads/{name}.json", env!("CARGO_MANIFEST_DIR"));
    Ok(fs::read_to_string(builtin).or_else(|_| fs::read_to_string(name))?)
}

fn workload(name: &str) -> Result<Workload> {
    Ok(Workload::from_json(document(name)?)?)
}

fn rows(seeds: u64, texts: &[&str], out: &mut impl Write) -> Result {
    for (name, target) in [WINDOWS, BUCKETS, ADVERTISED, CAPS, OUTAGES, NO_LIMIT].concat() {
        if texts.is_empty() || texts.iter().any(|text| name.contains(text)) {
            let score = Score::of(&workload(name)?, seeds);
            let misses = score.misses(target).join(", ");
            let verdict = if misses.is_empty() { "pass" } else { "MISS " };
            writeln!(out, "{name:16} {score}  {verdict}{misses}")?;
        }
    }
    Ok(())
}

struct Sample {
    number: u64,
    drawn: draw::Drawn,
    score: Score,
}

fn random(count: u64, tags: &[&str], out: &mut impl Write) -> Result {
    let mut samples = Vec::new();
    for number in 1..=count {
        let drawn = draw::draw(number);
        if tags.iter().all(|tag| drawn.tags.contains(tag)) {
            let mut score = Score::of(&Workload::from_json(drawn.json.to_string())?, 1);
            score.time /= drawn.floor;
            samples.push(Sample { number, drawn, score });
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for sample in &samples {
        for &tag in ["(all)"].iter().chain(&sample.drawn.tags) {
            groups.entry(tag).or_default().push(sample);
        }
    }
    let headings = FIGURES.map(|(name, _)| format!("{:>27}", format!("{name}: p50, p90, worst")));
    writeln!(out, "{:12} on target{}", "tag", headings.concat())?;
    for (tag, group) in &mut groups {
        let passes = group.iter().filter(|it| it.score.misses(it.drawn.target).is_empty()).count();
        write!(out, "{tag:12} {passes:4}/{:<4}", group.len())?;
        for (_, figure) in FIGURES {
            group.sort_by(|a, b| figure(&a.score).total_cmp(&figure(&b.score)));
            let [median, high, worst] = [50, 90, 100]
                .map(|percent| figure(&group[(group.len() - 1) * percent / 100].score));
            write!(out, "{median:11.2}{high:8.2}{worst:8.2}")?;
        }
        writeln!(out)?;
    }
    writeln!(out, "Under a cap, time is over the ideal with a round trip added to each call.")?;
    for (name, figure) in FIGURES {
        writeln!(out, "\nThe worst by {name}:")?;
        samples.sort_by(|a, b| figure(&b.score).total_cmp(&figure(&a.score)));
        for Sample { number, drawn, score } in samples.iter().take(WORST) {
            let description = drawn.json["description"].as_str().unwrap_or_default();
            writeln!(out, "{number:4} {score}  {description}")?;
        }
    }
    Ok(())
}

fn trace(workload: &Workload, seed: u64, out: &mut impl Write) -> Result {
    let mut written = Ok(());
    workload.run_traced(&Policy::builtin(workload.policy())?, seed, |trace| {
        if let (Ok(()), Some(line)) = (&written, line(trace)) {
            written = writeln!(out, "{line}");
        }
    })?;
    Ok(written.and_then(|()| out.flush())?)
}

fn line(Trace { at, call, attempts, event, usage, .. }: &Trace<'_>) -> Option<String> {
    let (what, detail) = match event {
        TraceEvent::Step(Step::Send { .. }) => ("send".into(), String::new()),
        TraceEvent::Step(Step::Wait { expected, reason, is_new: true, .. }) => {
            ("wait".into(), format!("{} {expected:.3?}", reason.as_str()))
        }
        TraceEvent::Step(Step::Stop(stop)) => ("stop".into(), stop.reason().as_str().into()),
        TraceEvent::Step(_) => return None,
        TraceEvent::Response(status, headers) => {
            let headers = headers.iter().map(|(name, value)| format!("{name}: {value}  "));
            (status.to_string(), headers.collect())
        }
        TraceEvent::Failure(failure) => ("fail".into(), failure.as_str().into()),
    };
    let (at, Usage { in_flight, waiting, .. }) = (at.as_secs_f64(), usage);
    let rate = usage.learned_rate.map_or("-".into(), |rate| format!("{rate:.4}"));
    let cap = usage.learned_in_flight.map_or("-".into(), |cap| cap.to_string());
    Some(format!(
        "{at:10.4} call {call:<5} try {attempts} {what:4}  flying {in_flight:<4} \
         waiting {waiting:<5} rate {rate:9} cap {cap:4} {detail}"
    ))
}
