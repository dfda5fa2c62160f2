//! Typed errors: every tag, and bodies that have changed or are damaged.

use std::time::Duration;

use quickcheck::{Gen, QuickCheck};
use redial::expand::{ApiError, AuthReason, ErrorKind};
use redial::{CallOptions, Failure, MAX_BODY, Now, Policy, Reply, Retrier, Step, Stop};
use serde_json::{Value, json};

fn read(status: u16, body: impl ToString) -> ApiError {
    ApiError::new(status, body.to_string().as_bytes())
}

/// The fields of a 504 with this body.
#[track_caller]
fn timeout_fields(body: impl AsRef<[u8]>) -> (Option<String>, Option<u64>) {
    match ApiError::new(504, body.as_ref()).kind() {
        ErrorKind::FetchCaptureTimeout { url, timeout_ms, .. } => (url.clone(), *timeout_ms),
        other => panic!("{other:?}"),
    }
}

/// The stop of a call that gets these replies, one for each attempt that it may make.
fn stop_after(replies: &[Reply<'_>]) -> Stop {
    let mut now = Now::from_nanos(0, 0);
    let options = CallOptions::new().max_attempts(replies.len() as u32);
    let mut call = Retrier::new(Policy::expand(), 1).call(options, now);
    loop {
        match call.poll(now) {
            Step::Send { attempt, .. } => {
                call.handle_reply(attempt, replies[attempt as usize - 1], now).unwrap();
            }
            Step::Wait { delay, .. } => now = now + delay,
            Step::Stop(stop) => return stop,
            step => panic!("{step:?}"),
        }
    }
}

#[test]
fn every_tag_has_a_kind_with_its_fields() {
    let cases = json!({
        "BadRequest": {"message": "m"},
        "BatchedIncludeUnsupported": {"unsupportedFields": ["a", "b"]},
        "AccessBlocked": {"organizationId": "o", "blockedUntil": "2030-01-01"},
        "FetchBlocked": {"url": "u", "blockedType": "captcha"},
        "SnapshotNotFound": {"snapshotId": "s"},
        "FetchOriginHttpError": {"url": "u", "statusCode": 410},
        "BatchedIdempotencyConflict": {"existingRunId": "r", "reason": "differs"},
        "BatchedCancellationConflict": {"id": "i", "status": "COMPLETED"},
        "PayloadTooLarge": {},
        "FetchPageTooLarge": {"url": "u", "limitKind": "k", "limitBytes": 1, "measuredBytes": 2},
        "FetchUnsupportedContentType": {},
        "FetchVideoUnavailable": {},
        "TooManyRequests": {"detail": "d"},
        "FetchConcurrencyLimitExceeded": {"maxConcurrency": 5},
        "InternalError": {},
        "FetchNavigationFailed": {"url": "u", "failureType": "dns"},
        "FetchCaptureFailed": {"url": "u", "failureType": "crash"},
        "ServiceUnavailable": {"message": "m", "requestId": "r", "dispatchOutcome": "unknown"},
        "FetchDocumentProcessingUnavailable": {},
        "FetchCaptureTimeout": {"url": "u", "timeoutMs": 150_000},
        "FetchCapacityTimeout": {"url": "u", "timeoutMs": 150_000},
        "FetchOriginError": {
            "url": "u", "kind": "http", "retryable": true, "originStatusCode": 503, "finalUrl": "f",
            "redirectLimitReached": false, "upstreamError": "e",
        },
    });
    for (tag, fields) in cases.as_object().unwrap() {
        let mut body = fields.clone();
        body["_tag"] = json!(tag);
        let error = read(400, body);
        assert_eq!(error.tag(), Some(&**tag));

        // Debug names each field, so one comparison serves every variant.
        let plain = |text: &str| text.replace(['_', ' '], "").replace("Some(", "").to_lowercase();
        let kind = format!("{:?}", error.kind());
        assert_eq!(kind.split(' ').next(), Some(&**tag));
        for (name, value) in fields.as_object().unwrap() {
            assert!(plain(&kind).contains(&plain(&format!("{name}:{value}"))), "{name} in {kind}");
        }
    }
}

#[test]
fn a_success_holds_an_origin_error_or_none() {
    let error = read(200, json!({"url": "u", "kind": "dns", "_tag": "FetchOriginError"}));
    assert!(matches!(error.kind(), ErrorKind::FetchOriginError { kind: Some(_), .. }));
    assert_eq!(error.to_string(), "the site gave no page (status 200, FetchOriginError)");
    let page = json!({"markdown": "m", "originError": {"_tag": "FetchOriginError"}});
    for result in [page, json!({"_tag": "InternalError"})] {
        let error = read(200, result);
        assert_eq!((error.kind(), error.tag()), (&ErrorKind::Other, None));
    }
}

#[test]
fn a_400_lists_its_issues() {
    let issues = json!([
        {"_tag": "Missing", "path": ["url"], "message": "is missing"},
        {"_tag": "Type", "path": ["include", 0, {"key": "k"}], "message": 7},
        null,
        {},
    ]);
    let error = read(400, json!({"_tag": "HttpApiDecodeError", "message": "m", "issues": issues}));
    let ErrorKind::HttpApiDecodeError { message, issues, .. } = error.kind() else { panic!() };
    assert_eq!((message.as_deref(), issues.len()), (Some("m"), 4));
    assert_eq!(issues[1].path, [json!("include"), json!(0), json!({"key": "k"})]);
    assert_eq!(
        error.to_string(),
        "the request is invalid (status 400, HttpApiDecodeError): \
         url: is missing; include.0.{\"key\":\"k\"}: Type; is invalid; and 1 more"
    );
}

#[test]
fn a_401_has_its_reason_and_either_form_of_description() {
    for (reason, expected) in [
        (json!("InvalidApiKey"), Some(AuthReason::InvalidApiKey)),
        (json!("InvalidToken"), Some(AuthReason::InvalidToken)),
        (json!("InvalidSession"), Some(AuthReason::InvalidSession)),
        (json!("InvalidTenant"), Some(AuthReason::InvalidTenant)),
        (json!("Revoked"), Some(AuthReason::Other("Revoked".into()))),
        (json!(7), None),
    ] {
        for form in [json!("d"), json!({"message": "d"})] {
            let error =
                read(401, json!({"_tag": "AuthFailed", "reason": reason, "description": form}));
            let ErrorKind::AuthFailed { reason, description, .. } = error.kind() else { panic!() };
            assert_eq!((reason, description.as_deref()), (&expected, Some("d")));
        }
    }
}

#[test]
fn a_429_needs_no_tag() {
    let error = read(429, json!({"detail": "60 requests per minute allowed."}));
    assert!(matches!(error.kind(), ErrorKind::TooManyRequests { detail: Some(_), .. }));
    assert_eq!(
        error.to_string(),
        "the key has made too many requests (status 429): 60 requests per minute allowed."
    );
}

#[test]
fn any_error_may_carry_advice() {
    let error = read(418, json!({"retryable": true, "retryAfterSeconds": 1.5}));
    assert_eq!(error.retryable(), Some(true));
    assert_eq!(error.retry_after(), Some(Duration::from_millis(1500)));
    for senseless in [json!(-1), json!(1e300), json!("soon")] {
        let error = read(418, json!({"retryable": senseless, "retryAfterSeconds": senseless}));
        assert_eq!((error.retryable(), error.retry_after()), (None, None));
    }
}

#[test]
fn an_unknown_or_unreadable_body_keeps_its_status_tag_and_text() {
    for (body, tag) in [
        (r#"{"_tag":"BrandNew","x":1}"#, Some("BrandNew")),
        (r#"{"_tag":"BrandNew","x":"cut sh"#, Some("BrandNew")),
        (r#"{"_tag":7}"#, None),
        (r#"{"_tag":["InternalError"]}"#, None),
        (r#"{"error":{"_tag":"InternalError"}}"#, None),
        (r#"["InternalError"]"#, None),
        ("<pre>x-expand-api-key: secret</pre>", None),
        ("", None),
    ] {
        let error = read(502, body);
        assert_eq!((error.status(), error.tag(), error.text()), (502, tag, body));
        assert_eq!(error.kind(), &ErrorKind::Other);
        assert!(!format!("{error} {error:?}").contains("secret"));
    }
}

#[test]
fn one_changed_field_loses_no_other() {
    let deep = "[".repeat(20_000) + &"]".repeat(20_000);
    for url in ["null", "7", "1e999", r#"{"href":"u"}"#, r#""half \ud83d""#, &deep] {
        let body = format!(r#"{{"url":{url},"_tag":"FetchCaptureTimeout","timeoutMs":1.5e5}}"#);
        assert_eq!(timeout_fields(body), (None, Some(150_000)));
    }
    for ms in [r#""long""#, "-1", "0.5", "1e30"] {
        let body = format!(r#"{{"_tag":"FetchCaptureTimeout","timeoutMs":{ms},"url":"u"}}"#);
        assert_eq!(timeout_fields(body), (Some("u".into()), None));
    }
}

#[test]
fn a_mark_bad_bytes_a_repeat_or_a_cut_lose_nothing_else() {
    let body =
        b"\xef\xbb\xbf\r\n{\"url\":\"\xff\",\"url\":\"2\",\"_tag\":\"FetchCaptureTimeout\",\"timeo";
    assert_eq!(timeout_fields(body), (Some("\u{fffd}".into()), None));
    // The number may have lost digits.
    let error = ApiError::new(504, br#"{"url":"u","timeoutMs":15"#);
    assert_eq!((error.field("url"), error.field::<u64>("timeoutMs")), (Some(json!("u")), None));
}

#[test]
fn only_the_first_64_kib_count() {
    let padding = " ".repeat(MAX_BODY);
    let body = format!(r#"{{"_tag":"FetchCaptureTimeout","url":"u",{padding}"timeoutMs":1}}"#);
    assert_eq!(timeout_fields(&body), (Some("u".into()), None));
    assert_eq!(read(504, body).text().len(), MAX_BODY);

    let nested = format!(r#"{{"_tag":"HttpApiDecodeError","issues":{}"#, "[".repeat(1_000_000));
    assert_eq!(
        read(400, nested).to_string(),
        "the request is invalid (status 400, HttpApiDecodeError)"
    );
}

#[test]
fn printing_puts_no_control_character_on_a_terminal() {
    let hostile = "\x1b[2J\r\n\x07\x7f\u{9b}\u{202e}\u{2028}";
    let issue = json!({"_tag": hostile, "path": [hostile, {hostile: hostile}], "message": hostile});
    for tag in [hostile, "HttpApiDecodeError", "AuthFailed", "FetchBlocked", "TooManyRequests"] {
        let mut body = json!({"_tag": tag, "issues": [issue]});
        for field in ["message", "detail", "description", "reason", "url"] {
            body[field] = Value::from(hostile);
        }
        let error = read(400, body);
        let printed = format!("{error} {error:?} {}", error.kind());
        assert!(printed.contains(r"\u{1b}[2J"), "{printed:?}");
        assert!(printed.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{printed:?}");
    }
}

#[test]
fn a_stop_gives_the_error_of_its_last_attempt_only() {
    let body = br#"{"_tag":"FetchCapacityTimeout","url":"u"}"#;
    let busy = Reply::response(529, &(), body);
    assert_eq!(ApiError::from_stop(&stop_after(&[busy, busy])), Some(ApiError::new(529, body)));
    assert_eq!(ApiError::from_stop(&stop_after(&[busy, Failure::TimedOut.into()])), None);
    assert_eq!(ApiError::from_stop(&stop_after(&[Failure::NotSent.into()])), None);
}

#[test]
fn any_damage_leaves_an_error_that_prints_safely_and_agrees_with_its_stop() {
    fn holds(damage: Vec<(u8, u8)>, length: u8) -> bool {
        let mut body =
            br#"{"message":"a\u001b","_tag":"HttpApiDecodeError","issues":[{"path":["a",1]}]}"#
                .to_vec();
        for (place, byte) in damage {
            let place = usize::from(place) % body.len();
            body[place] = byte;
        }
        body.truncate(length.into());
        let error = ApiError::new(400, &body);
        error.tag() == stop_after(&[Reply::response(400, &(), &body)]).tag()
            && !format!("{error} {error:?}").contains(char::is_control)
    }
    let mut check = QuickCheck::new().rng(Gen::from_size_and_seed(4, 1)).tests(500);
    check.quickcheck(holds as fn(_, _) -> _);
}
