//! Plays the table of wire cases. The mock gives the orders and judges what arrives.

use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use http_body_util::BodyExt;
use redial::driver::Driver;
use redial::driver::tower::find_cause;
use redial::{CallOptions, Policy, Stop};
use redial_mock::Mock;
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use crate::stacks::{self, Answer, Client, Setup};

type Stack = fn(Driver, Setup) -> Client;

#[tokio::test]
async fn reqwest_with_its_key_in_default_headers() {
    play_all("reqwest", stacks::reqwest, false).await;
}

#[tokio::test]
async fn reqwest_with_its_key_in_later_middleware() {
    play_all("reqwest-middleware", stacks::reqwest, true).await;
}

#[tokio::test]
async fn tower() {
    play_all("tower", stacks::tower, false).await;
}

async fn play_all(name: &str, stack: Stack, key_in_middleware: bool) {
    let (mock, bare) = (Mock::start(), bare_client());
    let table = format!("{}/wire/{name}", mock.url());
    let cases = text(bare.get(&table)).await.unwrap();
    assert!(cases.lines().count() > 0);

    let play = async |case| {
        let orders = text(bare.post(format!("{table}/{case}"))).await?;
        if key_in_middleware && !orders.contains("\nclient_header ") {
            return Ok(()); // It would be played just as in the other test.
        }
        let setup = Setup { key_in_middleware, ..Setup::default() };
        // On a runtime of its own no crowd holds it up, and hyper's task has put a warm connection
        // back in the pool by the time that the warm-up is reported.
        let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
        let alone = move || runtime().block_on(play(&orders, stack, setup, &bare_client()));
        spawn_blocking(alone).await.unwrap().map_err(|verdict| format!("{case}: {verdict}"))
    };
    let verdicts = stream::iter(cases.lines()).map(play).buffer_unordered(16);
    let failures: Vec<_> = verdicts.filter_map(async |verdict| verdict.err()).collect().await;
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

fn bare_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// The mock's answer, as an error unless it is a success.
async fn text(request: reqwest::RequestBuilder) -> Result<String, String> {
    let response = request.send().await.unwrap();
    let (is_success, text) = (response.status().is_success(), response.text().await.unwrap());
    if is_success { Ok(text) } else { Err(text) }
}

async fn play(
    orders: &str,
    stack: Stack,
    mut setup: Setup,
    bare: &reqwest::Client,
) -> Result<(), String> {
    let (mut driver, mut client, mut call) = (None, None, Call::default());
    for order in orders.lines() {
        let (word, rest) = order.split_once(' ').unwrap_or((order, ""));
        let millis = || Duration::from_millis(rest.parse().unwrap());
        match word {
            "policy" => driver = Some(Driver::new(Policy::from_json(rest).unwrap())),
            "http2" => setup.http2 = true,
            "client_header" => append(&mut setup.key, rest),
            "follow_none" => setup.follow_none = true,
            "cookie_jar" => setup.cookie_jar = true,
            "user_agent" => setup.user_agent = Some(rest.into()),
            "client_timeout_ms" => setup.timeout = Some(millis()),
            "max_connections" => {} // hyper has no such setting
            "method" => call.method = rest,
            "url" => call.url = rest,
            "header" => append(&mut call.headers, rest),
            "body" => call.body = rest,
            "stream" => (call.body, call.is_stream) = (rest, true),
            "repeat_body" => call.repeat = rest.parse().ok(),
            "idempotent" => call.options = call.options.idempotent(rest.parse().unwrap()),
            "max_attempts" => call.options = call.options.max_attempts(rest.parse().unwrap()),
            "attempt_timeout_ms" => call.options = call.options.attempt_timeout(millis()),
            "deadline_ms" => call.options = call.options.deadline(millis()),
            "copies" => call.copies = rest.parse().ok(),
            "at_once" => call.at_once = rest.parse().ok(),
            "read_after_ms" => call.read_after = millis(),
            "cancel_when" => call.cancel_when = Some(rest),
            "send" => {
                let make = || stack(driver.take().unwrap(), std::mem::take(&mut setup));
                let client = client.get_or_insert_with(make);
                std::mem::take(&mut call).send(client, bare, rest).await?;
            }
            "verdict" => return text(bare.get(rest)).await.map(drop),
            _ => panic!("an unknown order: {order}"),
        }
    }
    Err("the orders ended with no verdict".into())
}

fn append(headers: &mut HeaderMap, line: &str) {
    let (name, value) = line.split_once(':').unwrap();
    let value = HeaderValue::from_str(value.trim()).unwrap();
    headers.append(HeaderName::try_from(name).unwrap(), value);
}

#[derive(Default)]
struct Call<'a> {
    method: &'a str,
    url: &'a str,
    headers: HeaderMap,
    body: &'a str,
    repeat: Option<usize>,
    is_stream: bool,
    options: CallOptions,
    copies: Option<usize>,
    at_once: Option<usize>,
    read_after: Duration,
    cancel_when: Option<&'a str>,
}

/// The query that says how a call ended, and the bytes that its caller got.
type Report = (String, Vec<u8>);

impl Call<'_> {
    async fn send(self, client: &Client, bare: &reqwest::Client, to: &str) -> Result<(), String> {
        let make = async |_| match self.cancel_when {
            Some(url) => tokio::select! {
                report = self.make(client) => report,
                _ = text(bare.get(url)) => ("end=cancelled".into(), Vec::new()),
            },
            None => self.make(client).await,
        };
        let copies = stream::iter(0..self.copies.unwrap_or(1)).map(make);
        let reports: Vec<_> = copies.buffer_unordered(self.at_once.unwrap_or(1)).collect().await;
        for (query, body) in reports {
            text(bare.post(format!("{to}?{query}")).body(body)).await?;
        }
        Ok(())
    }

    async fn make(&self, client: &Client) -> Report {
        let body = self.body.repeat(self.repeat.unwrap_or(1)).into();
        let request = Request::builder().method(self.method).uri(self.url);
        let mut request = request.extension(self.options).body(body).unwrap();
        *request.headers_mut() = self.headers.clone();
        let answer = client(request, self.is_stream).await;
        tokio::time::sleep(self.read_after).await;
        read(answer).await
    }
}

fn describe(stop: &Stop) -> String {
    format!(
        "end={}&attempts={}&may_have_run={}&failure={}&tag={}",
        stop.reason().as_str(),
        stop.attempts(),
        stop.may_have_run(),
        stop.failure().map_or("", redial::Failure::as_str),
        stop.tag().unwrap_or_default(),
    )
}

async fn read(answer: Answer) -> Report {
    let (mut answer, mut body) = match answer {
        Ok(answer) => (answer, Vec::new()),
        Err(stop) => return (describe(&stop), Vec::new()),
    };
    let read = loop {
        match answer.frame().await {
            Some(Ok(frame)) => body.extend(frame.into_data().unwrap_or_default()),
            Some(Err(error)) => match find_cause(&*error).map(io::Error::kind) {
                Some(io::ErrorKind::TimedOut) => break "timed_out",
                _ => break "broken",
            },
            None => break "whole",
        }
    };
    let end = answer.extensions().get().map_or("end=done".into(), describe);
    let should_retry = answer.headers().get("x-should-retry").map_or("", |it| it.to_str().unwrap());
    let status = answer.status().as_u16();
    (format!("{end}&status={status}&read={read}&should_retry={should_retry}"), body)
}
