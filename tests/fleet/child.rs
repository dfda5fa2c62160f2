//! One process of a fleet: `ORDERS` has `blocking|async CALLS URL POLICY [STORE]`, one to a line.
//!
//! It prints each wait, stop and change of health and each call's end.

use std::sync::atomic::{AtomicI64, Ordering};

use redial::driver::{Attempt, Driver, Event, Failed, Stopped};
use redial::{CallOptions, Policy};

const THREADS: usize = 16;

type Response = (u16, Vec<(&'static str, Vec<u8>)>, Vec<u8>);

#[test]
#[ignore = "other tests start this as a process"]
fn main() {
    let arguments: Vec<_> = std::env::var("ORDERS").unwrap().lines().map(String::from).collect();
    let [mode, calls, url, policy, store @ ..] = &arguments[..] else {
        panic!("too few arguments")
    };
    let calls: i64 = calls.parse().unwrap();

    let mut driver = Driver::new(Policy::from_json(policy).unwrap()).on_event(|event| {
        if !matches!(event, Event::Send { .. } | Event::Done { .. }) {
            eprintln!("{event}");
        }
    });
    if let [store] = store {
        driver = driver.fleet(store, "crawler").unwrap();
    }
    if mode == "blocking" { on_threads(&driver, calls, url) } else { on_tokio(&driver, calls, url) }
}

fn on_threads(driver: &Driver, calls: i64, url: &str) {
    let left = AtomicI64::new(calls);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                while left.fetch_sub(1, Ordering::Relaxed) > 0 {
                    print_end(driver.run(CallOptions::new(), |attempt| send(url, attempt)));
                }
            });
        }
    });
}

fn on_tokio(driver: &Driver, calls: i64, url: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let spawn_call = |_| {
        let (driver, url) = (driver.clone(), url.to_owned());
        runtime.spawn(async move {
            let send = |attempt| {
                let url = url.clone();
                async move { tokio::task::spawn_blocking(move || send(&url, attempt)).await.unwrap() }
            };
            print_end(driver.run_async(CallOptions::new(), send).await);
        })
    };
    let tasks: Vec<_> = (0..calls).map(spawn_call).collect();
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
}

fn send(url: &str, attempt: Attempt) -> Result<Response, Failed<ureq::Error>> {
    let config = ureq::post(url).config().proxy(None).http_status_as_error(false);
    let mut response = config.timeout_global(Some(attempt.timeout)).build().send_empty()?;
    let hints = response.headers().get_all("retry-after").iter();
    let hints = hints.map(|hint| ("retry-after", hint.as_bytes().to_vec())).collect();
    Ok((response.status().as_u16(), hints, response.body_mut().read_to_vec()?))
}

fn print_end(result: Result<Response, Stopped<Response, ureq::Error>>) {
    eprintln!("end: {}", result.map_or_else(|stopped| stopped.stop.reason().as_str(), |_| "done"));
}
