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
    pub(crate) const ALL: [Self; 4] =
        [Self::NotSent, Self::Permanent, Self::TimedOut, Self::Interrupted];

    /// The name in policies and scenarios, such as `not_sent`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotSent => "not_sent",
            Self::Permanent => "permanent",
            Self::TimedOut => "timed_out",
            Self::Interrupted => "interrupted",
        }
    }

    /// Whether the server may still be at work on the request.
    pub(crate) fn abandons_work(self) -> bool {
        matches!(self, Self::TimedOut | Self::Interrupted)
    }
}
