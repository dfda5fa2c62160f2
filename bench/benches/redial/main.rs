//! Benchmarks of each part and of a whole call. `docs/performance.md` has the figures.

mod call;
mod parts;
mod peer;
mod queue;

use std::path::{Path, PathBuf};
use std::time::Duration;

use criterion::Criterion;

const HEADERS: [(&str, &str); 8] = [
    ("date", "Sun, 15 Mar 2026 12:00:00 GMT"),
    ("content-type", "application/json"),
    ("content-length", "78"),
    ("connection", "keep-alive"),
    ("x-expand-trace-id", "4bf92f3577b34da6a3ce929d0e0e4736"),
    ("vary", "Origin"),
    ("retry-after", "5"),
    ("server", "gateway"),
];
const BODY: &[u8; 78] =
    br#"{"_tag":"FetchCapacityTimeout","url":"https://example.com","timeoutMs":150000}"#;

fn main() {
    let results = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("criterion");
    // Ratios come from this run alone.
    drop(std::fs::remove_dir_all(&results));
    let mut criterion = Criterion::default()
        .output_directory(&results)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    parts::run(&mut criterion);
    queue::run(&mut criterion);
    call::run(&mut criterion);

    let print = |label: String, over: String, under: String| {
        if let (Some(over), Some(under)) = (median(&results, &over), median(&results, &under)) {
            println!("{label} {:.2}", over / under);
        }
    };
    for operation in queue::OPERATIONS {
        for (larger, ..) in &queue::SIZES[1..] {
            let base = queue::SIZES[0].0;
            print(
                format!("growth {operation} {larger}"),
                format!("{operation}/{larger}"),
                format!("{operation}/{base}"),
            );
        }
    }
    for clock in ["", "-clocked"] {
        for work in ["success", "retry"] {
            print(
                format!("ratio {work}{clock}"),
                format!("{work}/redial{clock}"),
                format!("{work}/peer"),
            );
        }
    }
}

/// `None` if a filter left the benchmark out.
fn median(results: &Path, name: &str) -> Option<f64> {
    let estimates = std::fs::read(results.join(name).join("new/estimates.json")).ok()?;
    serde_json::from_slice::<serde_json::Value>(&estimates).ok()?["median"]["point_estimate"]
        .as_f64()
}
