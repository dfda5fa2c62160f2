//! The stack that a Rust user would assemble in redial's place. It reads its own clocks.

use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tower::retry::budget::{Budget, TpsBudget};

pub struct Peer {
    limiter: DefaultDirectRateLimiter,
    budget: TpsBudget,
    backoff: ExponentialBuilder,
    /// The advertised limit, what remains of it, and its reset.
    advertised: Mutex<[u64; 3]>,
}

#[derive(serde::Deserialize)]
struct Tagged<'a> {
    _tag: &'a str,
}

impl Peer {
    /// With limits that always admit, as redial's do here.
    pub fn new() -> Self {
        Self {
            limiter: RateLimiter::direct(Quota::per_second(
                NonZeroU32::new(1_000_000_000).unwrap(),
            )),
            budget: TpsBudget::new(Duration::from_secs(10), 100, 10.0),
            backoff: ExponentialBuilder::new().with_jitter().with_max_times(2),
            advertised: Mutex::default(),
        }
    }

    /// Reads the `X-RateLimit-*` headers, as a middleware of the user's own would.
    pub fn note_limit(&self, headers: &[(&str, &str)]) -> Option<()> {
        let read = |wanted| {
            headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.parse().ok()
        };
        let limit = [
            read("x-ratelimit-limit")?,
            read("x-ratelimit-remaining")?,
            read("x-ratelimit-reset")?,
        ];
        *self.advertised.lock().ok()? = limit;
        Some(())
    }

    /// Runs a call whose attempts get these statuses, and returns the sum of its waits.
    pub fn call(
        &self,
        statuses: &[u16],
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<Duration> {
        let (mut backoff, mut waited) = (self.backoff.build(), Duration::ZERO);
        for &status in statuses {
            self.limiter.check().ok()?;
            if status < 400 {
                self.budget.deposit();
                return Some(waited);
            }
            let tag = serde_json::from_slice::<Tagged<'_>>(body).ok()?._tag;
            if tag == "FetchCaptureTimeout"
                || !matches!(status, 429 | 503 | 529)
                || !self.budget.withdraw()
            {
                return None;
            }
            let hint = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("retry-after"));
            let hint =
                hint.and_then(|(_, seconds)| seconds.trim().parse().ok()).map(Duration::from_secs);
            waited += backoff.next()?.max(hint.unwrap_or_default());
        }
        None
    }
}
