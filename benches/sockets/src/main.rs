//! The throughput of the reqwest and tower drivers over HTTP/1.1 on loopback, as ratios to peers.
//!
//! The clients take short turns in a rotating order, on one thread, with the server on another.
//! Each ratio is the median over the rounds. An argument picks the rows whose name holds it.

mod clients;
mod server;

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use redial::Policy;
use tokio::runtime::Runtime;
use tokio::task::{JoinSet, LocalSet};

use clients::Client;

const TIME_FOR_A_ROW: Duration = Duration::from_secs(6);
const SMALL: usize = 200;
const LARGE: usize = 100_000_000;

#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    upload: usize,
    download: usize,
    at_once: usize,
    /// The calls that each of those tasks makes in a turn.
    calls: usize,
}

const LOADS: [Load; 5] = [
    Load { name: "small, 1 at once", upload: SMALL, download: SMALL, at_once: 1, calls: 100 },
    Load { name: "small, 1000 at once", upload: SMALL, download: SMALL, at_once: 1000, calls: 1 },
    Load { name: "100 MB down", upload: SMALL, download: LARGE, at_once: 1, calls: 1 },
    Load { name: "100 MB up", upload: LARGE, download: SMALL, at_once: 1, calls: 1 },
    Load {
        name: "100 MB down in 1000 at once",
        upload: SMALL,
        download: LARGE / 1000,
        at_once: 1000,
        calls: 1,
    },
];

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// A chat request of about `size` bytes.
fn chat(size: usize) -> Bytes {
    let text = "word ".repeat(size / 5 - 16);
    let message = format!(r#"{{"role":"user","content":"{text}"}}"#);
    format!(r#"{{"model":"gpt","messages":[{message}],"max_tokens":16}}"#).into()
}

/// The seconds that each client took in each round.
async fn rounds(load: Load, advertised: bool) -> Vec<[f64; 5]> {
    let (upload, download) = (chat(load.upload), chat(load.download));
    let address = server::start(download.clone(), advertised);
    let url: Rc<str> = format!("http://{address}/v1/chat/completions").into();
    let policy = if advertised { Policy::openai() } else { Policy::http() };
    let clients = clients::all(&policy).map(Rc::new);

    let turn = async |client: &Rc<Client>| {
        let (started, mut tasks) = (Instant::now(), JoinSet::new());
        for _ in 0..load.at_once {
            let (client, url, upload) = (client.clone(), url.clone(), upload.clone());
            let length = download.len();
            tasks.spawn_local(async move {
                for _ in 0..load.calls {
                    assert_eq!(client.post(&url, upload.clone()).await, length);
                }
            });
        }
        tasks.join_all().await;
        started.elapsed().as_secs_f64()
    };

    for client in &clients {
        turn(client).await; // opens its connections
    }
    let (started, mut rounds) = (Instant::now(), Vec::new());
    while started.elapsed() < TIME_FOR_A_ROW {
        // Five is prime, so over the rounds each client follows each other equally often.
        let (first, stride) = (rounds.len(), 1 + rounds.len() % 4);
        let mut round = [0.0; 5];
        for index in (0..5).map(|place| (first + place * stride) % 5) {
            round[index] = turn(&clients[index]).await;
        }
        rounds.push(round);
    }
    rounds
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    println!("Throughput: higher is better.\n");
    println!(
        "| load | rounds | reqwest, calls/s | reqwest-retry / reqwest | redial / reqwest | redial / reqwest-retry | redial / hyper-util |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (load, advertised) in LOADS.into_iter().flat_map(|load| [(load, false), (load, true)]) {
        let name = format!("{}, {}", load.name, if advertised { "advertised" } else { "plain" });
        if !name.contains(&filter) {
            continue;
        }
        let rounds = LocalSet::new().block_on(&runtime(), rounds(load, advertised));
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
