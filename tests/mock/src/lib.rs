//! A mock server on loopback, for redial's examples and tests. It speaks HTTP/1.1 and, to a client
//! with prior knowledge, cleartext HTTP/2. It plays [scripts](#scripts),
//! [the Expand API](#the-expand-api), [the model APIs](#the-model-apis), [GitHub's](#github) and
//! the table of wire cases (see `tests/wire/README.md`), and starts [nginx](#nginx).
//!
//! Rust starts a [`Mock`]. Other languages run the `redial-mock` command, which prints its base URL
//! as its first line and exits when its standard input closes (with `--stay`, when it is killed).
//!
//! # Scripts
//!
//! | request | effect |
//! |---|---|
//! | `PUT /script/NAME` | takes a JSON list of steps, and forgets the name's earlier arrivals |
//! | any method, `/run/NAME` | gets the steps in turn; the last repeats |
//! | `PUT /limit/NAME` | takes `{"requests": N, "per_ms": M}`, a sliding window. Excess gets Expand's 429, and is an arrival that takes no step and no room |
//! | `GET /arrivals/NAME` | a JSON list of each [`Arrival`] |
//! | `GET /count/NAME` | the number of arrivals, as plain text |
//!
//! Over HTTP/1.1, the query `?read=slowly` has the request's body read at 4 MiB/s, and `?read=never`
//! not at all. An unknown name gets 404, and a bad script 400 with the cause. A step's keys are all optional:
//!
//! | key | meaning |
//! |---|---|
//! | `status` | 200 if absent |
//! | `headers` | a list of `[name, value]`; `content-length` is added unless the list frames the body. With `transfer-encoding`, the body goes in chunks |
//! | `body` | text |
//! | `pad_to` | pad the body with spaces to this many bytes |
//! | `fill_to` | the same with rising numbers, so that a byte out of place shows |
//! | `delay_ms` | wait before answering |
//! | `drip` | `{"bytes": N, "every_ms": M}`: after the head, wait M ms before each N bytes |
//! | `stall_after` | send the head and this many bytes of the body, then hang |
//! | `cut_after` | the same, then close; over HTTP/2, reset the stream |
//! | `drop` | if `true`, read the whole request, then close with no reply byte |
//! | `fault` | read the whole request, then in place of a reply do one of the following |
//!
//! | `fault` | effect |
//! |---|---|
//! | `hang` | nothing, until the client hangs up |
//! | `die` | close every connection, and the port |
//! | `refused_stream`, `protocol_error`, `internal_error`, `cancel` | reset the HTTP/2 stream with this code |
//! | `goaway_before` | a graceful GOAWAY whose last stream is the one before: this one was not taken |
//! | `goaway_after` | a graceful GOAWAY whose last stream is this one, then close |
//!
//! # nginx
//!
//! `POST /nginx` starts a real nginx that lasts as long as the mock, and answers with two lines:
//! its base URL for HTTP/1.1, and for HTTP/2. [`Nginx`] lists its routes. The request's body may be
//! `{"http": …, "server": …}`, more directives for those two blocks.
//!
//! # The Expand API
//!
//! Requests need the header `x-expand-api-key: test-key`, or get 401 `AuthFailed`. They arrive at
//! the name `v1`, which takes a limit like any other. A script of that name replaces the API.
//!
//! `POST /v1/fetch` takes `{"url": "https://example.com/PAGE"}` and fetches nothing. A missing URL,
//! or one that is not http or https, gets 400 `HttpApiDecodeError`. Captures follow
//! [`redial::expand::Timeline`] 500 times faster, so 150 s is 300 ms and `timeoutMs` is 300.
//!
//! | `PAGE` | answer |
//! |---|---|
//! | `busy` | no worker starts: 529 `FetchCapacityTimeout` at expiry, `Retry-After: 1` |
//! | `slow` | a worker starts but doesn't finish: 504 `FetchCaptureTimeout` at expiry |
//! | `throttled` | 429 with `detail`, `Retry-After: 1` |
//! | `blocked` | 403 `FetchBlocked` |
//! | `huge` | 413 `FetchPageTooLarge` |
//! | `broken` | 500 `InternalError` |
//! | `unreachable` | 502 `FetchNavigationFailed` |
//! | `unavailable` | 503 `ServiceUnavailable` |
//! | one of those and `-once`, as in `busy-once` | that for the whole URL's first fetch, then 200 |
//! | any other | 200 `{"url": …, "markdown": …}` |
//!
//! `GET /v1/usage` is an idempotent read. The first gets a gateway's bare 502, which only an
//! idempotent call retries. Later ones get `{"requests": N}`, the API's count so far. The shapes of
//! both successes are the mock's own.
//!
//! # The model APIs
//!
//! `PUT /models` puts OpenAI's `/v1/chat/completions` (with `stream` too) and Anthropic's
//! `/v1/messages` in the Expand API's place, under the same name. Each model has a bucket of
//! requests and one of tokens, which refill steadily, and every reply has the vendor's headers for
//! them. The settings are all optional:
//!
//! | key | default | meaning |
//! |---|---|---|
//! | `limit` | `{"requests": 500, "tokens": 30000}` | each model's, for a minute |
//! | `models` | | other limits, by the model's name |
//! | `minute_ms` | 60000 | how long a minute lasts |
//! | `work_ms` | 0 | how long an answer takes |
//!
//! A prompt has a token for each four bytes of its messages' text. OpenAI counts a refusal as a
//! request, and sends no `Retry-After`. Anthropic sends one.
//!
//! `GET /models` gives an object with each model's `accepted`, `refused` and `refused_again`, which
//! counts only bodies that have come before. So give each call a prompt of its own.
//!
//! # GitHub
//!
//! `PUT /github` starts it, under the name `github`. It takes `{"core": 5000, "search": 30,
//! "window_ms": 3600000}`, all optional. A spent limit gets 403, and all but a download has
//! `x-ratelimit-*`.
//!
//! | GET | answer |
//! |---|---|
//! | `/repos/OWNER/old` | 301 to `/repositories/1`, which is `octo/new` |
//! | `/repos/OWNER/NAME` | that repository |
//! | `/repos/OWNER/NAME/releases/assets/ID`, `/repos/OWNER/NAME/tarball` | 302 to `/download` at another origin |
//! | `/download` | `the file`, or 400 if the request has an `authorization` header |
//! | `/search/KIND` | no results |

mod apis;
mod programs;
mod request;
mod routes;
mod script;
mod server;
mod step;
mod window;
mod wire;

use std::sync::Arc;

pub use programs::Nginx;
use routes::Routes;
pub use script::Arrival;
use serde_json::Value;
use server::Server;

/// The key that the mock's Expand API accepts.
pub const API_KEY: &str = "test-key";

/// A running mock. Dropping it closes its port and every connection. Its methods panic on bad
/// settings and on an unknown name, so that a typo can't pass for "nothing was sent".
pub struct Mock {
    server: Server,
    _other: Server,
    routes: Arc<Routes>,
}

impl Mock {
    /// Starts a mock on a free port of 127.0.0.1.
    pub fn start() -> Self {
        let routes = Arc::new(Routes::new());
        let listen = || {
            let routes = Arc::clone(&routes);
            let server = Server::start(move |request| routes.answer(request));
            server.expect("the mock can't listen on loopback")
        };
        let (server, other) = (listen(), listen());
        routes.other_url.get_or_init(|| other.url());
        Self { server, _other: other, routes }
    }

    /// The base URL, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Sets the [steps](crate#scripts) of `name`, and returns the URL that plays them.
    #[track_caller]
    pub fn script(&self, name: &str, steps: Value) -> String {
        self.routes.put("script", name, steps.to_string().as_bytes()).expect("a bad script");
        format!("{}/run/{name}", self.url())
    }

    /// Puts a [sliding window](crate#scripts) in front of `name`, which answers 200 if it has no steps.
    pub fn limit(&self, name: &str, requests: usize, per: std::time::Duration) {
        let window = serde_json::json!({"requests": requests, "per_ms": per.as_millis()});
        self.routes.put("limit", name, window.to_string().as_bytes()).expect("a bad limit");
    }

    /// Serves [the model APIs](crate#the-model-apis) with these settings.
    #[track_caller]
    pub fn models(&self, settings: Value) {
        self.routes.put("models", "", settings.to_string().as_bytes()).expect("bad settings");
    }

    /// What [the model APIs](crate#the-model-apis) have counted.
    #[track_caller]
    pub fn models_report(&self) -> Value {
        self.routes.models_report().expect("the mock is not serving the model APIs")
    }

    /// Every request that has reached `name`, oldest first.
    #[track_caller]
    pub fn arrivals(&self, name: &str) -> Vec<Arrival> {
        let arrivals = self.routes.scripts.lock().unwrap().get(name).map(|it| it.arrivals.clone());
        arrivals.unwrap_or_else(|| panic!("no script is named {name:?}"))
    }
}
