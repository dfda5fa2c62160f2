//! What holds whatever bytes come back, and whatever the clock says.

use quickcheck::{Arbitrary, Gen, QuickCheck};
use redial::{CallOptions, Decision, Now, Policy, Reply, Retrier, Situation, Step, decide};

use crate::{NOON, at, ms, retrier};

#[test]
fn any_clock_readings_end_a_call_within_its_attempts() {
    fn property(readings: Vec<(u64, i64, u64)>, deadline: u64) -> bool {
        let retrier = retrier(r#"{"quota": {"enforce": true}, "max_wait_ms": 1e12}"#);
        let mut call = retrier.call(CallOptions::new().deadline(ms(deadline)), at(0));
        for (monotonic, unix, hint) in readings {
            let now = Now::from_nanos(monotonic, unix);
            if let Step::Send { attempt, .. } = call.poll(now) {
                let headers = [("Retry-After", hint.to_string())];
                call.handle_reply(attempt, Reply::response(429, &headers, b""), now).unwrap();
            }
            Retrier::restore(Policy::default(), 1, retrier.save(now), Now::from_nanos(hint, !unix))
                .unwrap()
                .usage(now);
        }
        call.attempts() <= 3
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(12, 1))
        .tests(200)
        .quickcheck(property as fn(_, _) -> _);
}

/// Bytes that often look like a hint or a body, which uniform ones never do.
#[derive(Clone, Debug)]
struct Noise(Vec<u8>);

impl Arbitrary for Noise {
    fn arbitrary(g: &mut Gen) -> Self {
        let pieces = [
            "{",
            "}",
            "[",
            "]",
            ":",
            ",",
            "\"",
            "\\u",
            " ",
            "-",
            ".",
            "0",
            "7",
            "99999999999",
            "1773576020",
            "e",
            "s",
            "ms",
            "{\"_tag\":",
            "\"\\u001b\\n\"",
            "\"retryAfterSeconds\":",
            "{\"error\":{\"code\":",
            "false",
            "\u{feff}",
            "Sun, 15 Mar 2026 12:00:20 GMT",
            "2026-03-15T12:00:20Z",
        ];
        let piece = |g: &mut Gen| match u32::arbitrary(g) % 12 {
            5 => vec![u8::arbitrary(g)],
            _ => g.choose(&pieces).unwrap().as_bytes().to_vec(),
        };
        Self((0..u8::arbitrary(g) % 8).flat_map(|_| piece(g)).collect())
    }
}

#[test]
fn any_bytes_give_a_printable_decision_that_keeps_a_valid_hint() {
    fn property(values: (Noise, Noise, Noise), body: Noise, unix: Option<i64>) -> bool {
        static POLICIES: std::sync::LazyLock<Vec<Policy>> = std::sync::LazyLock::new(|| {
            Policy::builtin_names().map(|name| Policy::builtin(name).unwrap()).collect()
        });
        let (Noise(hint), Noise(date), Noise(reset)) = values;
        let headers: [(&str, &[u8]); 8] = [
            ("retry-after", &hint),
            ("retry-after", b"3"),
            ("retry-after-ms", &reset),
            ("date", &date),
            ("x-ratelimit-remaining", b"0"),
            ("x-ratelimit-reset", &reset),
            ("x-ratelimit-remaining-tokens", b"0"),
            ("x-ratelimit-reset-tokens", &hint),
        ];
        let situation = Situation::new(1, Now::from_nanos(0, unix.unwrap_or(NOON)), 1);
        POLICIES.iter().all(|policy| {
            let (wait, text) = match decide(
                policy,
                Reply::response(429, &headers, &body.0),
                &situation,
            )
            .unwrap()
            {
                Decision::Retry(retry) => (Some(retry.delay()), retry.to_string()),
                Decision::Stop(stop) => (stop.retry_in(), stop.to_string()),
                Decision::Done => return false,
            };
            wait >= Some(ms(3_000)) && !text.contains(char::is_control)
        })
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(30, 1))
        .tests(5_000)
        .quickcheck(property as fn(_, _, _) -> _);
}

#[test]
fn no_header_shuts_a_key_for_good() {
    fn property(replies: Vec<(u8, u8, [u8; 3], bool)>) -> bool {
        let values = [
            "0",
            "1",
            "-1",
            "2",
            "59",
            "1e300",
            "0.0001",
            "86400",
            "1773576020",
            "99999999999",
            "9000h",
        ];
        let names = [
            ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"],
            [
                "x-ratelimit-limit-tokens",
                "x-ratelimit-remaining-tokens",
                "x-ratelimit-reset-tokens",
            ],
            ["x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "retry-after"],
        ];
        let (retrier, options) = (Retrier::new(Policy::openai(), 1), CallOptions::new().cost(50));
        let mut time = 0;
        for (gap, family, picks, is_refusal) in replies {
            time += u64::from(gap) * 300;
            let mut call = retrier.call(options, at(time));
            if matches!(call.poll(at(time)), Step::Send { .. }) {
                let pick = |index: usize| {
                    (
                        names[usize::from(family) % 3][index],
                        values[usize::from(picks[index]) % values.len()],
                    )
                };
                let headers = [0, 1, 2].map(pick);
                let reply = Reply::response(if is_refusal { 429 } else { 200 }, &headers, b"");
                call.handle_reply(1, reply, at(time)).unwrap();
            }
        }
        // The server is well from now on. Within a quarter of an hour, so is the key.
        for _ in 0..90 {
            time += 10_000;
            let mut call = retrier.call(options, at(time));
            if matches!(call.poll(at(time)), Step::Send { .. }) {
                call.handle_reply(1, Reply::status(200), at(time)).unwrap();
            }
        }
        let now = at(time + 10_000);
        let calls: Vec<_> = (0..5).map(|_| retrier.call(options, now)).collect();
        calls
            .into_iter()
            .map(|mut call| (call.poll(now), call))
            .collect::<Vec<_>>()
            .iter()
            .all(|(step, _)| matches!(step, Step::Send { .. }))
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(12, 1))
        .tests(1_000)
        .quickcheck(property as fn(_) -> _);
}
