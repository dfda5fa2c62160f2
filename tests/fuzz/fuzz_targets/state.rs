//! Any bytes as a saved state. One that opens leaves no key locked, and can be saved again.
#![no_main]

use std::time::Duration;

use redial::{CallOptions, Retrier, Step};
use redial_fuzz::{EXPAND, assert_printable, march_2026};

libfuzzer_sys::fuzz_target!(|saved: &[u8]| {
    let now = march_2026();
    let retrier = match Retrier::restore(EXPAND.clone(), 1, saved, now) {
        Ok(retrier) => retrier,
        Err(error) => return assert_printable(&error),
    };
    let again = Retrier::restore(EXPAND.clone(), 1, retrier.save(now), now).unwrap();
    assert_eq!(again.usage(now).month_count, retrier.usage(now).month_count);

    // By then a probe is due, though it may have to wait out the end of a pause.
    let later = now + Duration::from_secs(300);
    let step = retrier.call(CallOptions::new(), later).poll(later);
    assert!(matches!(step, Step::Send { .. } | Step::Wait { .. }), "{step:?}");
});
