//! Any bytes as an error's body.
#![no_main]

use redial::expand::ApiError;
use redial::{Decision, MAX_BODY, Reply};
use redial_fuzz::{EXPAND, POLICIES, assert_printable, decided};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for policy in POLICIES.iter() {
        decided(policy, Reply::response(429, &(), body));
    }
    let error = ApiError::new(400, body);
    assert_printable(&error);
    assert_printable(&format!("{error:?}"));

    let Decision::Stop(stop) = decided(&EXPAND, Reply::response(400, &(), body)) else {
        panic!("no body makes a 400 worth a retry");
    };
    // A whole parse must find the same tag, unless the key is repeated.
    if let Ok(json) = serde_json::from_slice::<serde_json::Value>(body)
        && body.len() <= MAX_BODY
        && !body.contains(&b'\\')
        && body.windows(6).filter(|text| text == br#""_tag""#).count() < 2
    {
        assert_eq!(stop.tag(), json["_tag"].as_str());
        assert_eq!(error.tag(), stop.tag());
    }
});
