//! The survey of drawn servers.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use crate::draw::Drawn;
use crate::score::{Score, about_as_long, load};
use crate::{crowd, everyday};

/// How many of the worst servers are listed, by each figure.
const WORST: usize = 6;
/// With one seed, luck alone moves the share of troubled calls that finish.
const SLACK: f64 = 0.01;

pub struct Sample {
    drawn: Drawn,
    score: Score,
    plain: Score,
    /// The ways in which it was worse than the plain loop.
    worse: Vec<String>,
    /// For a crowd: its time over the ideal, and the targets that it missed.
    crowd: Option<(f64, Vec<String>)>,
}

type Figure = fn(&Sample) -> Option<f64>;

const AGAINST_PLAIN: [(&str, Figure); 3] = [
    ("points of calls lost, against the plain loop", |Sample { score, plain, .. }| {
        let healthy = plain.healthy.finished - score.healthy.finished;
        Some(100.0 * healthy.max(plain.troubled.finished - score.troubled.finished))
    }),
    ("bystanders' time, over what is allowed", |it| {
        Some(it.score.healthy.p95 / about_as_long(it.plain.healthy.p95))
    }),
    ("seconds that hopeless calls took", |it| {
        it.worse.iter().any(|way| way.starts_with("hopeless")).then_some(it.score.troubled.p95)
    }),
];
const OF_CROWDS: [(&str, Figure); 3] = [
    ("lost %", |it| it.crowd.as_ref().map(|_| (1.0 - it.score.troubled.finished) * 100.0)),
    ("time", |it| it.crowd.as_ref().map(|(time, _)| *time)),
    ("429s %", |it| it.crowd.as_ref().map(|_| it.score.refusals * 100.0)),
];

/// Odd numbers are crowds, and even ones everyday traffic.
pub fn draw(number: u64) -> Drawn {
    if number % 2 == 1 { crowd::draw(number) } else { everyday::draw(number) }
}

impl Sample {
    pub fn of(drawn: Drawn, seeds: u64) -> Self {
        let workload = load(&drawn.json);
        let (mut score, plain) = (Score::of(&workload, seeds), Score::plain(&workload, seeds));
        let mut worse = score.worse_than(&plain, SLACK);
        let crowd = drawn.crowd.map(|(target, floor)| {
            // A plain loop is quick on a batch by losing calls, so its time counts only if it lost no more.
            let has_coped = plain.troubled.finished >= score.troubled.finished - SLACK;
            if has_coped && score.seconds > about_as_long(plain.seconds) {
                worse.push(format!("batch > {:.1} s", about_as_long(plain.seconds)));
            }
            // Only the batch meets the limit.
            score.refusals *= 1.0 + score.healthy.calls / score.troubled.calls;
            let ideal = Score::ideal(&workload, seeds).seconds * floor;
            (score.seconds / ideal, score.misses(target, ideal))
        });
        Self { drawn, score, plain, worse, crowd }
    }

    pub fn line(&self) -> String {
        let (mut figures, mut misses) = (self.score.beside_plain(&self.plain), self.worse.clone());
        if let Some((time, missed)) = &self.crowd {
            figures += &format!("  time {time:.2}  429s {:.1}%", self.score.refusals * 100.0);
            misses.extend_from_slice(missed);
        }
        format!("{figures}\n      [{}] {}", misses.join(", "), self.drawn.tags.join(" "))
    }
}

pub fn survey(count: u64, tags: &[&str], out: &mut impl Write) -> Result<()> {
    let samples: Vec<_> = (1..=count)
        .map(|number| (number, draw(number)))
        .filter(|(_, drawn)| tags.iter().all(|tag| drawn.tags.contains(tag)))
        .map(|(number, drawn)| (number, Sample::of(drawn, 1)))
        .collect();
    for (name, figure) in AGAINST_PLAIN {
        worst(name, figure, samples.iter().filter(|(_, it)| !it.worse.is_empty()), out)?;
    }
    for (name, figure) in OF_CROWDS {
        worst(&format!("a crowd's {name}"), figure, samples.iter(), out)?;
    }

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (_, sample) in &samples {
        for &tag in ["(all)"].iter().chain(&sample.drawn.tags) {
            groups.entry(tag).or_default().push(sample);
        }
    }
    let headings = OF_CROWDS.map(|(name, _)| format!("{:>27}", format!("{name}: p50, p90, worst")));
    writeln!(out, "{:12} worse than plain  crowds on target{}", "tag", headings.concat())?;
    for (tag, group) in groups {
        let worse = share(group.iter().map(|it| !it.worse.is_empty()));
        let on_target = share(group.iter().filter_map(|it| Some(it.crowd.as_ref()?.1.is_empty())));
        write!(out, "{tag:12} {worse:>16}  {on_target:>16}")?;
        for (_, figure) in OF_CROWDS {
            let mut figures: Vec<_> = group.iter().filter_map(|it| figure(it)).collect();
            figures.sort_by(f64::total_cmp);
            if let Some(last) = figures.len().checked_sub(1) {
                let [median, high, worst] =
                    [50, 90, 100].map(|percent| figures[last * percent / 100]);
                write!(out, "{median:11.2}{high:8.2}{worst:8.2}")?;
            }
        }
        writeln!(out)?;
    }
    writeln!(out, "Under a cap, time is over the ideal with a round trip added to each call.")
}

fn share(verdicts: impl Iterator<Item = bool>) -> String {
    match verdicts.fold((0, 0), |(yes, all), verdict| (yes + u32::from(verdict), all + 1)) {
        (_, 0) => "-".into(),
        (yes, all) => format!("{yes}/{all} {:3.0}%", 100.0 * f64::from(yes) / f64::from(all)),
    }
}

fn worst<'a>(
    name: &str,
    figure: Figure,
    samples: impl Iterator<Item = &'a (u64, Sample)>,
    out: &mut impl Write,
) -> Result<()> {
    let mut ranked: Vec<_> =
        samples.filter_map(|(number, it)| Some((figure(it)?, number, it))).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    writeln!(out, "The worst by {name}:")?;
    for (figure, number, sample) in ranked.into_iter().take(WORST) {
        writeln!(out, "{number:5} {figure:7.2}  {}", sample.line())?;
    }
    writeln!(out)
}
