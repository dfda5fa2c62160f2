//! Any bytes as the input of `redial decide`, and the first as curl's exit status.
#![no_main]

use redial::Reply;
use redial_fuzz::{EXPAND, assert_printable, decided};

#[path = "../../../src/bin/redial/curl.rs"]
mod curl;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(failure) = input.first().copied().and_then(curl::failure) {
        decided(&EXPAND, failure.into());
    }
    match curl::parse(&input[..input.len().min(curl::MAX_INPUT)]) {
        Ok(response) => {
            assert!((200..=999).contains(&response.status));
            assert!(response.redirected.is_none() || input.windows(2).any(|text| text == b"30"));
            decided(&EXPAND, Reply::response(response.status, &response.headers, response.body));
        }
        Err(error) => assert_printable(&error),
    }
});
