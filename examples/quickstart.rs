//! Fetches from a mock of the Expand API on loopback, with ureq under redial's blocking driver.
//!
//! Run it with `cargo run --example quickstart`. For a client of your own, copy everything from
//! `agent` down.

use std::error::Error;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use redial::driver::{Attempt, Driver, Event, Failed};
use redial::expand::{ApiError, ErrorKind};
use redial::{CallOptions, Failure, MAX_BODY, Policy, StopReason};
use redial_mock::{API_KEY, Mock};
use ureq::Agent;

/// Plays four fetches that go wrong, and prints what redial makes of each.
pub fn main() -> Result<(), Box<dyn Error>> {
    let mock = Mock::start();
    let endpoint = format!("{}/v1/fetch", mock.url());
    println!("A mock of the Expand API is at {}. Its 150 s deadline takes 0.3 s.", mock.url());

    let started = Instant::now();
    let log = move |line: &str| println!("   {:.1} s  {line}", started.elapsed().as_secs_f64());

    // One driver for each API key. It holds the rate limit, the pause and the retry budget.
    let driver = Driver::new(Policy::expand()).on_event(move |event| match event {
        Event::Wait { delay, .. } => log(&format!("redial waits {:.1} s", delay.as_secs_f64())),
        Event::Stop(stop) => log(&format!("redial stops: {stop}")),
        _ => {}
    });
    let agent = agent();
    let fetch = |url: &str| {
        let json = serde_json::json!({"url": url}).to_string();
        let outcome = driver.run(CallOptions::new(), |attempt| {
            let response = post(&agent, &endpoint, API_KEY, &json, attempt)?;
            log(&format!("fetch {url}, attempt {} -> {}", attempt.number, response.0));
            Ok::<_, Failed<ureq::Error>>(response)
        });
        outcome.map_err(|stopped| stopped.stop)
    };

    println!("\n1. The API is busy. A 529 proves that the fetch never ran, so it is retried.");
    fetch("https://example.com/busy-once")?;

    println!("\n2. The key is throttled. A 429 pauses all its calls for at least Retry-After.");
    fetch("https://example.com/throttled-once")?;

    println!("\n3. The capture times out. A retry would start another, so the choice is yours.");
    let slow = "https://example.com/slow-once";
    let stop = fetch(slow).err().ok_or("the mock should have timed out")?;
    if stop.reason() == StopReason::OutcomeUnknown {
        log("this page is worth a second capture, so we make a new call");
        std::thread::sleep(stop.retry_in().unwrap_or_default());
        fetch(slow)?;
    }

    println!("\n4. The request is wrong. A 400 is never retried, and comes as a typed error.");
    let stop = fetch("ftp://example.com").err().ok_or("the mock should have refused")?;
    let error = ApiError::from_stop(&stop).ok_or(stop)?;
    let ErrorKind::HttpApiDecodeError { issues, .. } = error.kind() else {
        return Err(error.into());
    };
    for issue in issues {
        log(&format!("the error's issue is \"{issue}\""));
    }

    let (usage, seen) = (driver.usage(), mock.arrivals("v1").len());
    println!("\nredial made {} sends, {} of them retries.", usage.sends, usage.retries);
    println!("The server saw {seen}. The code is in examples/quickstart.rs.");
    Ok(())
}

/// A client on which one attempt is one request. ureq has no resends of its own to turn off.
pub fn agent() -> Agent {
    Agent::config_builder()
        .http_status_as_error(false) // redial needs an error's headers and body
        .max_redirects(0) // a redirect would carry the key to another host
        .proxy(None) // the mock is on loopback, whatever HTTP_PROXY says
        // When one of these ends the attempt, that proves that nothing was sent.
        .timeout_resolve(Some(Duration::from_secs(10)))
        .timeout_connect(Some(Duration::from_secs(10)))
        .build()
        .into()
}

/// Status, headers and body. With redial's `http` feature, an `http::Response<Vec<u8>>` will do.
pub type Response = (u16, Vec<(String, Vec<u8>)>, Vec<u8>);

/// Makes one attempt.
pub fn post(
    agent: &Agent,
    url: &str,
    key: &str,
    json: &str,
    attempt: Attempt,
) -> Result<Response, Failed<ureq::Error>> {
    let failed = |error| Failed { failure: sort(&error), error };
    let request = agent.post(url).header("x-expand-api-key", key).content_type("application/json");
    let request = request.config().timeout_global(Some(attempt.timeout)).build();
    let (head, body) = request.send(json).map_err(failed)?.into_parts();

    let status = head.status.as_u16();
    let headers = head.headers.iter().map(|(k, v)| (k.to_string(), v.as_bytes().to_vec()));
    let (mut reader, mut body) = (body.into_reader(), Vec::new());
    if status < 400 {
        reader.read_to_end(&mut body).map_err(|error| failed(error.into()))?;
    } else {
        // An error whose body breaks off still has its status and headers.
        let _ = reader.take(MAX_BODY as u64).read_to_end(&mut body);
    }
    Ok((status, headers.collect(), body))
}

/// Which kind of failure a ureq error is, with redirects off. `NotSent` needs proof: a reset or an
/// unreachable host can also come after the server took the request.
fn sort(error: &ureq::Error) -> Failure {
    use ureq::Error::*;
    use ureq::Timeout::{Connect, Resolve};

    match error {
        // With TLS, add a refused certificate here: its type depends on the TLS library.
        BadUri(_) | Http(_) | InvalidProxyUrl | RequireHttpsOnly(_) | TlsRequired => {
            Failure::Permanent
        }
        HostNotFound | ConnectionFailed | Timeout(Resolve | Connect) => Failure::NotSent,
        Io(error) if error.kind() == io::ErrorKind::ConnectionRefused => Failure::NotSent,
        // The standard library gives a failed DNS lookup no kind of its own.
        Io(error) if error.to_string().starts_with("failed to lookup address") => Failure::NotSent,
        Timeout(_) => Failure::TimedOut,
        _ => Failure::Interrupted,
    }
}
