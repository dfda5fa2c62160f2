//! reqwest, under redial or bare. `../run.py` describes the arguments and the output.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use redial::Policy;
use redial::driver::Driver;
use redial::driver::reqwest::client_parts;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use tokio::task::JoinSet;

#[derive(Default)]
struct Tally {
    started: AtomicUsize,
    finished: AtomicUsize,
    has_reply: AtomicBool,
    refused_late: AtomicUsize,
}

/// Sits beneath redial, so it sees every send.
#[async_trait::async_trait]
impl Middleware for Tally {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let is_late = self.has_reply.load(Relaxed);
        let response = next.run(request, extensions).await?;
        self.has_reply.store(true, Relaxed);
        self.refused_late.fetch_add(usize::from(is_late && response.status() == 429), Relaxed);
        Ok(response)
    }
}

async fn finishes(client: &ClientWithMiddleware, url: &str) -> bool {
    let Ok(response) = client.get(url).send().await else { return false };
    response.status() == 200 && response.bytes().await.is_ok()
}

// On one thread every worker starts before a reply is read, so the opening wave is always whole.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [mode, url, calls, workers, others @ ..] = &arguments[..] else {
        return Err("usage: bench-real-reqwest redial|bare URL CALLS WORKERS [OTHER_URL]".into());
    };
    let (calls, workers): (usize, usize) = (calls.parse()?, workers.parse()?);
    let builder = if mode == "bare" {
        ClientBuilder::new(reqwest::Client::builder().no_proxy().build()?)
    } else {
        let (client, redial) = client_parts(Driver::new(Policy::http()), |it| it.no_proxy())?;
        ClientBuilder::new(client).with(redial)
    };
    let tally = Arc::new(Tally::default());
    let client = builder.with_arc(tally.clone()).build();

    let start = Instant::now();
    let mut pool = JoinSet::new();
    for _ in 0..workers {
        let (client, url, tally) = (client.clone(), url.clone(), tally.clone());
        pool.spawn(async move {
            while tally.started.fetch_add(1, Relaxed) < calls {
                tally.finished.fetch_add(finishes(&client, &url).await.into(), Relaxed);
            }
        });
    }
    let crowd = tokio::spawn(async move {
        pool.join_all().await;
        start.elapsed().as_secs_f64()
    });
    let mut slowest = 0_f64;
    while let Some(other) = others.first().filter(|_| !crowd.is_finished()) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let start = Instant::now();
        let is_ok = finishes(&client, other).await;
        slowest = slowest.max(if is_ok { start.elapsed().as_secs_f64() } else { f64::INFINITY });
    }
    let seconds = crowd.await?;
    let (finished, refused) = (tally.finished.load(Relaxed), tally.refused_late.load(Relaxed));
    println!("{finished} {refused} {seconds} {slowest}");
    Ok(())
}
