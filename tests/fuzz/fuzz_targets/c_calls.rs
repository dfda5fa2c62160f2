//! Any sequence of C calls. `c_calls.c` makes them, so that they go through the real header.
#![no_main]

use redial as _;

#[link(name = "c_calls")]
unsafe extern "C" {
    fn play(script: *const u8, len: usize);
}

// SAFETY: `play` reads only the `len` bytes, and keeps no pointer to them.
libfuzzer_sys::fuzz_target!(|script: &[u8]| unsafe { play(script.as_ptr(), script.len()) });
