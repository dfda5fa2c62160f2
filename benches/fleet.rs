//! A fleet's added latency and greatest send rate, beside a bare `PING` to the same store.

#[allow(dead_code)]
#[path = "../tests/fleet/server.rs"]
mod server;

use std::time::{Duration, Instant};

use redial::driver::{Driver, Event, Failed};
use redial::{CallOptions, Policy};
use server::{Server, distant};

const SAMPLES: usize = 6_000;
const THREADS: usize = 16;
const MEMBERS: usize = 8;

fn main() {
    let server = Server::start();
    let mut connection = server.connect();
    let ping =
        median((0..SAMPLES).map(|_| time(|| redis::cmd("PING").exec(&mut connection).unwrap())));
    println!("PING: median {ping:.1?}, {:.0} a second", 1.0 / ping.as_secs_f64());

    for per_minute in [60, 6_000] {
        let member = |name: String| {
            let policy = Policy::builder()
                .rate_limit(per_minute as u32, Duration::from_secs(60))
                .build()
                .unwrap();
            let driver = Driver::new(policy).on_event(|event: &Event<'_>| {
                assert!(
                    matches!(event, Event::Send { .. } | Event::Done { .. }),
                    "a call was held: {event}"
                );
            });
            let driver = driver.fleet(&server.url(), &name).unwrap();
            // Joins, before the timing starts.
            driver.lift_pause();
            driver
        };
        // Each round spends one minute's allowance of a new name as fast as the store grants it.
        let rounds = || 0..SAMPLES / per_minute;
        let latency = median(rounds().flat_map(|round| {
            let driver = member(format!("latency-{per_minute}-{round}"));
            (0..per_minute).map(move |_| time(|| call(&driver)))
        }));
        let burst = |round| in_parallel(&member(format!("rate-{per_minute}-{round}")), per_minute);
        let rate = SAMPLES as f64 / rounds().map(burst).sum::<Duration>().as_secs_f64();
        println!(
            "fleet at {per_minute} a minute: median {latency:.1?} ({:.1} PINGs); {rate:.0} sends a second from {THREADS} threads",
            latency.as_secs_f64() / ping.as_secs_f64()
        );
    }

    let among_paused = |scopes: usize| {
        let driver =
            Driver::new(Policy::http()).fleet(&server.url(), &format!("paused-{scopes}")).unwrap();
        for scope in 0..scopes {
            let throttle = |_| Ok::<_, Failed<()>>((429, [("Retry-After", "86400")], []));
            driver.run(CallOptions::new().scope(scope.to_string()), throttle).unwrap_err();
        }
        time(|| (0..SAMPLES).for_each(|_| call(&driver))).as_secs_f64()
    };
    println!(
        "with 10,000 scopes paused, a call takes {:.2} times as long",
        among_paused(10_000) / among_paused(0)
    );

    // Each has a connection of its own, as a process would.
    let member = |_| {
        let url = distant(&server, Duration::from_millis(20));
        let policy = Policy::builder().rate_limit(1_000_000, Duration::from_secs(60));
        Driver::new(policy.build().unwrap()).fleet(&url, "distant").unwrap()
    };
    let members: Vec<_> = (0..MEMBERS).map(member).collect();
    let took = time(|| {
        std::thread::scope(|scope| {
            for member in &members {
                scope.spawn(|| in_parallel(member, SAMPLES / MEMBERS));
            }
        });
    });
    let rate = SAMPLES as f64 / took.as_secs_f64();
    println!(
        "{MEMBERS} members 20 ms from the store: {rate:.0} sends a second from {THREADS} threads each"
    );
}

fn call(driver: &Driver) {
    driver.run(CallOptions::new(), |_| Ok::<_, Failed<()>>((200, (), []))).unwrap();
}

fn in_parallel(driver: &Driver, calls: usize) -> Duration {
    time(|| {
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                scope.spawn(move || (thread..calls).step_by(THREADS).for_each(|_| call(driver)));
            }
        });
    })
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort_unstable();
    times[times.len() / 2]
}
