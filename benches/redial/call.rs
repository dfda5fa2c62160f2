//! A whole call: *success* (admit, 200) and *retry* (admit, 529, wait, admit, 200), and a
//! success that has *advertised* its limit.

use std::hint::black_box;
use std::time::{Duration, Instant};

use redial::driver::{self, Driver, Failed};
use redial::{CallOptions, Now, Policy, Reply, Retrier, Step};

use crate::peer::Peer;
use crate::{BODY, HEADERS, median};

const SUCCESS: &[u16] = &[200];
const RETRY: &[u16] = &[529, 200];
const ADVERTISED: [(&str, &str); 8] = [
    HEADERS[0],
    HEADERS[1],
    HEADERS[2],
    HEADERS[3],
    HEADERS[7],
    ("x-ratelimit-limit", "100000000"),
    ("x-ratelimit-remaining", "99999000"),
    ("x-ratelimit-reset", "30"),
];
const TURNS: usize = 2_001;
const CALLS_A_TURN: u64 = 2_000;

/// Times so many calls.
type Timer = Box<dyn FnMut(u64) -> Duration>;

/// For each kind of call: redial with the time passed in, redial on the real clock, and the peer.
fn contestants() -> [(&'static str, [Timer; 3]); 3] {
    let driver = Driver::new(unhindered());
    let driven = timer(move || driver_call(&driver));
    // A driver would sleep. This reads the clock where a driver does, and skips the wait.
    let (retrier, mut skipped) = (Retrier::new(unhindered(), 1), Duration::ZERO);
    let retried = timer(move || {
        call(&retrier, RETRY, &HEADERS, Duration::ZERO, |waited| {
            skipped += waited;
            driver::now() + skipped
        })
    });
    let told = Retrier::new(Policy::http(), 1);
    let told = timer(move || call(&told, SUCCESS, &ADVERTISED, Duration::ZERO, |_| driver::now()));
    let cases = [
        ("success", Policy::expand(), SUCCESS, &HEADERS, driven),
        ("retry", Policy::expand(), RETRY, &HEADERS, retried),
        ("advertised", Policy::http(), SUCCESS, &ADVERTISED, told),
    ];
    cases.map(|(work, policy, statuses, headers, clocked)| {
        let (retrier, mut now) = (Retrier::new(policy, 1), driver::now());
        // Two seconds a call stays under 60 a minute.
        let passed_in = timer(move || {
            call(&retrier, statuses, headers, Duration::from_secs(2), |waited| {
                now = now + waited;
                now
            })
        });
        let peer = Peer::new();
        let peer = match work {
            "advertised" => {
                timer(move || (peer_call(&peer, statuses), peer.note_limit(black_box(headers))))
            }
            _ => timer(move || peer_call(&peer, statuses)),
        };
        (work, [passed_in, clocked, peer])
    })
}

/// Two threads make successful calls on one key.
pub fn print_contention() {
    let (driver, peer) = (Driver::new(unhindered()), Peer::new());
    let turn = |_| {
        let redial = on_two_threads(100_000, || driver_call(&driver));
        redial.div_duration_f64(on_two_threads(100_000, || peer_call(&peer, SUCCESS)))
    };
    println!("ratio two-threads-clocked {:.2}", median((0..15).map(turn).collect()));
}

/// The contestants take short turns, so that a busy spell slows them alike.
pub fn print_ratios() {
    let turns = contestants().map(|(work, mut timers)| {
        let turn = |_| timers.each_mut().map(|timer| timer(CALLS_A_TURN).as_nanos() as f64);
        (work, (0..TURNS).map(turn).collect::<Vec<_>>())
    });
    for (work, turns) in &turns {
        let [passed_in, clocked, peer] = [0, 1, 2]
            .map(|who| median(turns.iter().map(|turn| turn[who]).collect()) / CALLS_A_TURN as f64);
        println!("{work}: {passed_in:.0} ns, clocked {clocked:.0} ns, peer {peer:.0} ns");
    }
    for (who, clock) in ["", "-clocked"].into_iter().enumerate() {
        for (work, turns) in &turns {
            let ratio = median(turns.iter().map(|turn| turn[who] / turn[2]).collect());
            println!("ratio {work}{clock} {ratio:.2}");
        }
    }
}

fn timer<T>(mut call: impl FnMut() -> T + 'static) -> Timer {
    Box::new(move |calls| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(call())));
        start.elapsed()
    })
}

/// On the real clock, only a far higher limit, without the usual 100 ms of margin, admits every call.
fn unhindered() -> Policy {
    Policy::from_json(r#"{"rate_limit": {"requests": 40000, "per_ms": 1, "margin": 0.01}}"#)
        .unwrap()
}

#[inline]
fn driver_call(driver: &Driver) -> u16 {
    driver.run(CallOptions::new(), |_| Ok::<_, Failed<()>>((black_box(200), (), []))).unwrap().0
}

#[inline]
fn peer_call(peer: &Peer, statuses: &[u16]) -> Duration {
    peer.call(black_box(statuses), black_box(&HEADERS), black_box(BODY)).unwrap()
}

/// `clock` is told how long has been waited, and gives the time. As in a driver, it is read at the
/// start, after a reply, and after a wait.
#[inline]
fn call(
    retrier: &Retrier,
    statuses: &[u16],
    headers: &[(&str, &str); 8],
    gap: Duration,
    mut clock: impl FnMut(Duration) -> Now,
) {
    let mut now = clock(gap);
    let mut call = retrier.call(CallOptions::new(), now);
    loop {
        match call.poll(now) {
            Step::Send { attempt, .. } => {
                let status = black_box(statuses)[attempt as usize - 1];
                now = clock(Duration::ZERO);
                call.handle_reply(
                    attempt,
                    Reply::response(status, black_box(headers), black_box(BODY)),
                    now,
                )
                .unwrap();
            }
            Step::Wait { delay, .. } => now = clock(delay),
            Step::Done => return,
            other => panic!("{other:?}"),
        }
    }
}

/// The time for each of two threads to make `calls` calls on one key.
fn on_two_threads<T>(calls: u64, call: impl Fn() -> T + Sync) -> Duration {
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..calls).for_each(|_| drop(black_box(call()))));
        }
    });
    start.elapsed()
}
