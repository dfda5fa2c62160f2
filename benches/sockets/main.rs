//! The throughput of the reqwest and tower drivers over HTTP/1.1 on loopback, as ratios to peers.
//!
//! The clients take short turns in a rotating order, with the server on another thread. Each ratio
//! is the median over the rounds. An argument picks the rows whose name holds it. Two more, a
//! client's name and a number of turns, run that client alone, for a profiler.

mod clients;
mod server;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use redial::Policy;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use clients::{Client, NAMES};

const TIME_FOR_A_ROW: Duration = Duration::from_secs(2);
const LARGE: usize = 100_000_000;

#[derive(Clone, Copy)]
struct Load {
    upload: usize,
    download: usize,
    /// Of each request and each response.
    headers: usize,
    origins: usize,
    threads: usize,
    at_once: usize,
    /// The calls that each of those tasks makes in a turn.
    calls: usize,
}

const SMALL: Load =
    Load { upload: 200, download: 200, headers: 2, origins: 1, threads: 1, at_once: 1, calls: 100 };

const LOADS: [(&str, Load); 8] = [
    ("small, 1 at once", SMALL),
    ("small, 1000 at once", Load { at_once: 1000, calls: 1, ..SMALL }),
    ("small, 8 threads", Load { threads: 8, at_once: 64, calls: 10, ..SMALL }),
    ("small, 40 headers", Load { headers: 40, ..SMALL }),
    ("small, 1000 origins", Load { origins: 1000, calls: 1000, ..SMALL }),
    ("4 MiB prompt", Load { upload: 4 << 20, calls: 4, ..SMALL }),
    ("100 MB down", Load { download: LARGE, calls: 1, ..SMALL }),
    ("100 MB up", Load { upload: LARGE, calls: 1, ..SMALL }),
];

fn runtime(threads: usize) -> Runtime {
    let mut builder =
        if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).enable_all().build().unwrap()
}

/// A chat request of about `size` bytes.
fn chat(size: usize) -> Bytes {
    let text = "word ".repeat(size / 5 - 16);
    let message = format!(r#"{{"role":"user","content":"{text}"}}"#);
    format!(r#"{{"model":"gpt","messages":[{message}],"max_tokens":16}}"#).into()
}

/// One row's requests, and the clients that make them.
struct Row {
    load: Load,
    urls: Vec<String>,
    headers: HeaderMap,
    upload: Bytes,
    download: usize,
    clients: [Client; 5],
}

impl Row {
    fn start(load: Load, advertised: bool) -> Arc<Self> {
        let name = |number| HeaderName::try_from(format!("x-header-{number}")).unwrap();
        let mut headers: HeaderMap = (1..load.headers).map(|n| (name(n), n.into())).collect();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        let download = chat(load.download);
        let origins = server::start(load.origins, headers.clone(), download.clone(), advertised);
        let urls = origins.iter().map(|it| format!("http://{it}/v1/chat/completions")).collect();
        let clients = clients::all(&if advertised { Policy::openai() } else { Policy::http() });
        let (upload, download) = (chat(load.upload), download.len());
        Arc::new(Self { load, urls, headers, upload, download, clients })
    }

    /// The seconds that one client takes for its calls.
    async fn turn(self: &Arc<Self>, client: usize) -> f64 {
        let (started, mut tasks) = (Instant::now(), JoinSet::new());
        for row in std::iter::repeat_n(self, self.load.at_once).cloned() {
            tasks.spawn(async move {
                for url in row.urls.iter().cycle().take(row.load.calls) {
                    let (headers, body) = (row.headers.clone(), row.upload.clone());
                    assert_eq!(row.clients[client].post(url, headers, body).await, row.download);
                }
            });
        }
        tasks.join_all().await;
        started.elapsed().as_secs_f64()
    }

    async fn rounds(self: &Arc<Self>) -> Vec<[f64; 5]> {
        for client in 0..5 {
            self.turn(client).await; // opens its connections
        }
        let (started, mut rounds) = (Instant::now(), Vec::new());
        while started.elapsed() < TIME_FOR_A_ROW || rounds.len() < 5 {
            // Five is prime, so over the rounds each client follows each other equally often.
            let (first, stride) = (rounds.len(), 1 + rounds.len() % 4);
            let mut round = [0.0; 5];
            for client in (0..5).map(|place| (first + place * stride) % 5) {
                round[client] = self.turn(client).await;
            }
            rounds.push(round);
        }
        rounds
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    println!("Throughput: higher is better.\n");
    println!(
        "| load | rounds | reqwest, calls/s | reqwest-retry / reqwest | redial / reqwest | redial / reqwest-retry | redial / hyper-util |"
    );
    println!("|---|---|---|---|---|---|---|");
    for ((name, load), advertised) in LOADS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let name = format!("{name}, {}", if advertised { "advertised" } else { "plain" });
        if arguments.first().is_some_and(|filter| !name.contains(filter)) {
            continue;
        }
        let (row, runtime) = (Row::start(load, advertised), runtime(load.threads));
        if let [_, client, turns] = &arguments[..] {
            let client = NAMES.iter().position(|name| name == client).expect("a client's name");
            for _ in 0..turns.parse().expect("a number of turns") {
                runtime.block_on(row.turn(client));
            }
            continue;
        }
        let rounds = runtime.block_on(row.rounds());
        let [reqwest, retry, middleware, hyper, layer] = [0, 1, 2, 3, 4];
        let ratio = |of: usize, to: usize| median(rounds.iter().map(|took| took[to] / took[of]));
        let calls = (load.at_once * load.calls) as f64;
        println!(
            "| {name} | {} | {:.0} | {:.2} | {:.2} | {:.2} | {:.2} |",
            rounds.len(),
            median(rounds.iter().map(|took| calls / took[reqwest])),
            ratio(retry, reqwest),
            ratio(middleware, reqwest),
            ratio(middleware, retry),
            ratio(layer, hyper),
        );
    }
}
