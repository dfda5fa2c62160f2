//! The four ways in which an attempt brings no response.

/// Why an attempt brought no response. In any doubt, it is [`Interrupted`](Self::Interrupted).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// There is proof that the server never took the request: DNS, connect, handshake, a refused stream.
    NotSent,
    /// The request can never be sent: a refused certificate, a bad URL.
    Permanent,
    /// The attempt's timeout ran out.
    TimedOut,
    /// Anything else.
    Interrupted,
}

impl Failure {
    /// In the order of their declaration.
    pub(crate) const NAMES: [(&str, Self); 4] = [
        ("not_sent", Self::NotSent),
        ("permanent", Self::Permanent),
        ("timed_out", Self::TimedOut),
        ("interrupted", Self::Interrupted),
    ];

    /// The name in policies and scenarios, such as `not_sent`.
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether the server may still be at work on the request.
    pub(crate) fn abandons_work(self) -> bool {
        matches!(self, Self::TimedOut | Self::Interrupted)
    }
}
