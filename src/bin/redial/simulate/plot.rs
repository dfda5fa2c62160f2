//! A comparison as an SVG: a panel for each figure, a line for each policy, and the truth in grey.

use std::time::Duration;

use indicatif::HumanFloatCount;
use plotters::coord::Shift;
use plotters::prelude::*;
use redial::Printable;
use redial::sim::{Counts, Limits, Report};

use super::comparison::Comparison;
use crate::output::Result;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
pub const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(240, 228, 66),
];
const INK: RGBColor = RGBColor(31, 35, 40);
const FAINT: RGBColor = RGBColor(101, 109, 118);
const TRUTH: RGBColor = RGBColor(190, 196, 203);
const GRID: RGBColor = RGBColor(232, 235, 238);

const WIDTH: u32 = 960;
const PANELS_HEIGHT: u32 = 500;
const LIMITS_HEIGHT: u32 = 280;
const MARGIN: i32 = 20;
const LINE_HEIGHT: i32 = 22;
const LEGEND_TOP: i32 = 68;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Line = Vec<(f64, f64)>;
type Figure = fn(&Counts) -> f64;
type Limit = fn(&Limits) -> Option<f64>;

struct Panel {
    title: String,
    x_unit: &'static str,
    /// What the server allows, or the ideal client achieves.
    truth: Line,
    /// Each with its policy's place.
    lines: Vec<(usize, Line)>,
    /// A dot marks where each line ends.
    dots: bool,
}

const LIMITS: [(&str, Limit); 2] = [
    ("Requests a second", |limits| limits.rate),
    ("Requests at once", |limits| limits.in_flight.map(|most| most as f64)),
];

const FIGURES: [(&str, Figure); 5] = [
    ("Calls finished", |counts| counts.finished as f64),
    ("Calls stopped", |counts| counts.stopped as f64),
    ("Sends per call", Counts::sends_per_call),
    ("429s", |counts| counts.rate_limited as f64),
    ("Duplicate captures", |counts| counts.duplicate_captures as f64),
];

pub fn svg(comparison: &Comparison) -> Result<String> {
    let top = LEGEND_TOP + LINE_HEIGHT * comparison.runs.len() as i32;
    let limits: Vec<_> = LIMITS.iter().filter_map(|limit| limit_panel(comparison, limit)).collect();
    let limits_height = if limits.is_empty() { 0 } else { LIMITS_HEIGHT };
    let mut svg = String::new();
    {
        let size = (WIDTH, top as u32 + limits_height + PANELS_HEIGHT);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        page.draw_text(&shorten(&comparison.title(), 100), &bold(20), (MARGIN, 18))?;
        page.draw_text(&shorten(&comparison.subtitle(), 130), &font(15, &FAINT), (MARGIN, 42))?;
        for ((run, colour), row) in comparison.runs.iter().zip(COLOURS).zip(0..) {
            let (name, y) = (Printable(&run.policy).to_string(), LEGEND_TOP + LINE_HEIGHT * row);
            page.draw(&Rectangle::new([(MARGIN, y + 4), (MARGIN + 18, y + 8)], colour.filled()))?;
            page.draw_text(&shorten(&name, 100), &font(17, &INK), (MARGIN + 24, y))?;
        }
        let (above, below) = page.margin(top, 8, 0, MARGIN).split_vertically(limits_height);
        let areas =
            above.split_evenly((1, limits.len())).into_iter().chain(below.split_evenly((2, 3)));
        for (area, panel) in areas.zip(limits.into_iter().chain(figure_panels(comparison))) {
            draw(&area, panel)?;
        }
        page.present()?;
    }
    Ok(svg)
}

/// What was learned of one kind of limit, if the server has one and any policy learned any.
fn limit_panel(comparison: &Comparison, (name, limit): &(&str, Limit)) -> Option<Panel> {
    let longest = comparison.runs.iter().map(|run| &run.report).max_by_key(|it| it.elapsed)?;
    let (x_unit, seconds) = unit_for(Some(longest.elapsed));
    let point = |at: &Duration, limits: &Limits| Some((at.as_secs_f64() / seconds, limit(limits)?));
    let truth: Line = (longest.history.iter())
        .filter_map(|(at, _)| point(at, &comparison.workload.limits_at(*at)))
        .collect();
    // A brief wild guess must not flatten the rest.
    let ceiling = 2.0 * truth.iter().map(|(_, y)| *y).max_by(f64::total_cmp)?;
    let mut lines = Vec::new();
    for (index, run) in comparison.runs.iter().enumerate() {
        for stretch in run.report.learned.split(|(_, limits)| limit(limits).is_none()) {
            let points = stretch.iter().filter_map(|(at, limits)| point(at, limits));
            lines.push((index, points.map(|(x, y)| (x, y.min(ceiling))).collect::<Line>()));
        }
    }
    lines.retain(|(_, line)| !line.is_empty());
    let title = format!("{name}, as learned (grey: the real limit)");
    (!lines.is_empty()).then_some(Panel { title, x_unit, truth, lines, dots: false })
}

fn figure_panels(Comparison { runs, ideal, .. }: &Comparison) -> Vec<Panel> {
    let reports = || runs.iter().map(|run| &run.report);
    let (x_unit, seconds) = unit_for(reports().chain(ideal).map(|report| report.elapsed).max());
    let over_time = |report: &Report, figure: Figure| -> Line {
        let history = report.history.iter().filter(|(_, counts)| counts.calls > 0);
        history.map(|(at, counts)| (at.as_secs_f64() / seconds, figure(counts))).collect()
    };
    let mut panels = Vec::from(FIGURES.map(|(title, figure)| {
        let lines = reports().map(|report| over_time(report, figure)).enumerate().collect();
        Panel { title: title.into(), x_unit, truth: Line::new(), lines, dots: true }
    }));
    if let Some(ideal) = ideal {
        panels[0].title += " (grey: the ideal)";
        panels[0].truth = over_time(ideal, FIGURES[0].1);
    }

    let (unit, seconds) = unit_for(reports().filter_map(|report| report.latency(100.0)).max());
    let lines = reports().map(|report| {
        let point = |percent| Some((percent, report.latency(percent)?.as_secs_f64() / seconds));
        (0..=100).map(f64::from).filter_map(point).collect()
    });
    let (title, lines) =
        (format!("Latency of finished calls, in {unit}"), lines.enumerate().collect());
    panels.push(Panel { title, x_unit: "percentile", truth: Line::new(), lines, dots: true });
    panels
}

fn draw(area: &Area<'_>, Panel { title, x_unit, truth, lines, dots }: Panel) -> Result<()> {
    let (right, top) = (lines.iter().flat_map(|(_, line)| line).chain(&truth))
        .fold((0.0, 0.0), |(right, top), (x, y)| (x.max(right), y.max(top)));
    let y_labels = if top > 0.0 { 6 } else { 2 };
    let [right, top] = [right, top].map(|most| if most > 0.0 { most } else { 1.0 });
    area.draw_text(&title, &bold(16), (MARGIN, 22))?;
    let mut chart = ChartBuilder::on(area)
        .margin_top(46)
        .margin_right(8)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..right, 0.0..top * 1.05)?;
    let label = |value: &f64| HumanFloatCount(*value).to_string();
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GRID)
        .x_labels(7)
        .y_labels(y_labels)
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .label_style(font(14, &FAINT))
        .x_desc(x_unit)
        .draw()?;

    let pixels = chart.plotting_area().dim_in_pixel();
    let scale = (f64::from(pixels.0) / right, f64::from(pixels.1) / top);
    chart.draw_series(LineSeries::new(simplify(&truth, scale), TRUTH.stroke_width(6)))?;
    // Each line lies on top of wider ones, so that none hides another where they coincide.
    for (index, line) in lines.into_iter().rev() {
        let (colour, width) = (COLOURS[index], 2 + index.min(3) as u32);
        let line = simplify(&line, scale);
        let end =
            line.last().filter(|_| dots).map(|&end| Circle::new(end, width + 1, colour.filled()));
        chart.draw_series(LineSeries::new(line, colour.stroke_width(width)))?;
        chart.draw_series(end)?;
    }
    Ok(())
}

/// Drops the points that move the line by under a pixel (Douglas and Peucker's method). Since
/// plotters rounds each point to a pixel, they would only make it jagged, and the file large.
fn simplify(line: &[(f64, f64)], scale: (f64, f64)) -> Line {
    let &[first, ref between @ .., last] = line else { return line.into() };
    let offset = |(x, y): (f64, f64)| ((x - first.0) * scale.0, (y - first.1) * scale.1);
    let chord = offset(last);
    let distance = |(x, y): (f64, f64)| (x * chord.1 - y * chord.0).abs() / chord.0.hypot(chord.1);
    let distances = between.iter().map(|&point| distance(offset(point))).zip(1..);
    match distances.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((distance, index)) if distance >= 1.0 => {
            [&simplify(&line[..=index], scale), &simplify(&line[index..], scale)[1..]].concat()
        }
        _ => vec![first, last],
    }
}

/// The name and the seconds of a unit in which `longest` is a handy number.
fn unit_for(longest: Option<Duration>) -> (&'static str, f64) {
    let longest = longest.unwrap_or_default().as_secs_f64();
    let units = [("days", 86_400.0), ("hours", 3_600.0), ("minutes", 60.0)];
    units.into_iter().find(|(_, seconds)| longest >= 4.0 * seconds).unwrap_or(("seconds", 1.0))
}

fn shorten(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

fn font(size: u32, colour: &RGBColor) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(colour)
}

fn bold(size: u32) -> TextStyle<'static> {
    ("sans-serif", size, FontStyle::Bold).into_font().color(&INK)
}
