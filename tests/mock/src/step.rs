//! One answer, and how it goes on the wire.

use std::io::{self, BufWriter, Read, Write};
use std::time::Duration;

use serde::Deserialize;

use crate::request::header;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: String,
    pad_to: u64,
    pub delay_ms: u64,
    drop: bool,
    stall_after: Option<u64>,
    cut_after: Option<u64>,
}

/// What becomes of the connection after a step.
pub(crate) enum Then {
    KeepAlive,
    Hang,
    Close,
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

    /// `None` if the step sends no reply.
    pub fn status(&self) -> Option<u16> {
        (!self.drop).then(|| self.status.unwrap_or(200))
    }

    pub fn write(&self, output: impl Write, head_only: bool) -> io::Result<Then> {
        let Some(status) = self.status() else { return Ok(Then::Close) };
        let bodiless = matches!(status, 204 | 304);
        let length = self.pad_to.max(self.body.len() as u64);
        let given = |name| header(&self.headers, name);

        let mut output = BufWriter::new(output);
        write!(output, "HTTP/1.1 {status} \r\n")?;
        for (name, value) in &self.headers {
            write!(output, "{name}: {value}\r\n")?;
        }
        if !bodiless && given("content-length").or(given("transfer-encoding")).is_none() {
            write!(output, "content-length: {length}\r\n")?;
        }
        write!(output, "\r\n")?;
        if !bodiless && !head_only {
            let sent = self.stall_after.or(self.cut_after).unwrap_or(length).min(length);
            io::copy(&mut self.body.as_bytes().chain(io::repeat(b' ')).take(sent), &mut output)?;
        }
        output.flush()?;

        Ok(if self.stall_after.is_some() {
            Then::Hang
        } else if self.cut_after.is_some() || given("connection") == Some("close") {
            Then::Close
        } else {
            Then::KeepAlive
        })
    }
}
