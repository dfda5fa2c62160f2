//! Benchmarks of the queue and of a whole call. `docs/performance.md` has the figures.

mod call;
mod peer;
mod queue;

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
    queue::print_growth();
    call::print_contention();
    call::print_ratios();
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
