//! One answer, and how it is played.

use std::io;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::request::header;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: String,
    pad_to: usize,
    fill_to: usize,
    pub delay_ms: u64,
    drip: Option<Drip>,
    stall_after: Option<usize>,
    cut_after: Option<usize>,
    drop: bool,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Drip {
    bytes: std::num::NonZeroUsize,
    every_ms: u64,
}

/// What happens in place of a reply, or of the rest of one.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    #[serde(skip)]
    Drop,
    Hang,
    Die,
    RefusedStream,
    ProtocolError,
    InternalError,
    Cancel,
    GoawayBefore,
    GoawayAfter,
}

/// Puts a reply on the wire.
pub(crate) trait Sink {
    fn head(&mut self, status: u16, headers: &[(String, String)]) -> io::Result<()>;
    fn data(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn end(&mut self) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
}

impl Step {
    pub fn text(status: u16, body: impl ToString) -> Self {
        Self { status: Some(status), body: body.to_string(), ..Self::default() }
    }

    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::text(status, body).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// The header holds whole seconds, so it is rounded up.
    pub fn retry_after(self, wait: Duration) -> Self {
        self.header("retry-after", wait.as_secs_f64().ceil())
    }

    pub fn dated(self) -> Self {
        let sent = SystemTime::now() + Duration::from_millis(self.delay_ms);
        self.header("date", httpdate::fmt_http_date(sent))
    }

    /// What happens in place of a reply.
    pub fn fault(&self) -> Option<Fault> {
        self.fault.or(self.drop.then_some(Fault::Drop))
    }

    /// `None` if the step sends no reply.
    pub fn status(&self) -> Option<u16> {
        self.fault().is_none().then(|| self.status.unwrap_or(200))
    }

    pub fn closes(&self) -> bool {
        header(&self.headers, "connection") == Some("close")
    }

    /// The bytes of the body that are sent.
    pub fn sent_body(&self) -> Vec<u8> {
        let mut body = self.body.clone().into_bytes();
        let numbers = (0..).flat_map(|number: u32| format!(" {number}").into_bytes());
        body.extend(numbers.take(self.fill_to.saturating_sub(body.len())));
        body.resize(self.length(), b' ');
        body.truncate(self.stall_after.or(self.cut_after).unwrap_or(usize::MAX));
        body
    }

    fn length(&self) -> usize {
        self.body.len().max(self.pad_to).max(self.fill_to)
    }

    /// Returns the fault that the server must then bring about, if there is one.
    pub fn play(
        &self,
        sink: &mut impl Sink,
        head_only: bool,
        sleep: impl Fn(Duration),
    ) -> io::Result<Option<Fault>> {
        sleep(Duration::from_millis(self.delay_ms));
        if let Some(fault) = self.fault() {
            return Ok(Some(fault));
        }
        let status = self.status.unwrap_or(200);
        let bodiless = matches!(status, 204 | 304);
        let mut headers = self.headers.clone();
        let given = |name| header(&self.headers, name);
        if !bodiless && given("content-length").or(given("transfer-encoding")).is_none() {
            headers.push(("content-length".into(), self.length().to_string()));
        }
        sink.head(status, &headers)?;

        let body = if bodiless || head_only { Vec::new() } else { self.sent_body() };
        for piece in body.chunks(self.drip.map_or(usize::MAX, |drip| drip.bytes.get())) {
            if let Some(drip) = self.drip {
                sink.flush()?;
                sleep(Duration::from_millis(drip.every_ms));
            }
            sink.data(piece)?;
        }
        let stall = self.stall_after.and(Some(Fault::Hang));
        let fault = stall.or(self.cut_after.and(Some(Fault::InternalError)));
        if fault.is_none() {
            sink.end()?;
        }
        sink.flush()?;
        Ok(fault)
    }
}
