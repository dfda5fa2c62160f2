//! A fleet gives up on a store that takes half a second, which a stalled machine can make any store do.

use std::panic::{self, RefUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

const STALL: Duration = Duration::from_millis(200);
const TRIES: usize = 4;

static STALLS: AtomicUsize = AtomicUsize::new(0);

pub fn note() {
    STALLS.fetch_add(1, Ordering::SeqCst);
}

/// Runs a test that needs the store to keep up. It is run again only if it fails across a stall.
pub fn apart_from_stalls(test: impl Fn() + RefUnwindSafe) {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| drop(thread::spawn(watch)));
    for _ in 1..TRIES {
        let before = STALLS.load(Ordering::SeqCst);
        let Err(failure) = panic::catch_unwind(&test) else { return };
        if STALLS.load(Ordering::SeqCst) == before {
            panic::resume_unwind(failure);
        }
    }
    test();
}

fn watch() {
    let mut last = Instant::now();
    loop {
        thread::sleep(STALL / 20);
        let now = Instant::now();
        if now - std::mem::replace(&mut last, now) > STALL {
            note();
        }
    }
}
