import CRedial

/// What a call does next.
public enum Step: Sendable, Equatable {
    /// Send the request now, once, and hand in what comes of it. `isShort` says that the timeout would
    /// run out before the policy's `server_deadline`, and abandon live work.
    case send(attempt: Int, timeout: Duration, isShort: Bool)
    /// Poll again after this long, or when the call is woken.
    case wait(Duration, reason: WaitReason)
    /// An attempt is out. Only an event loop that polls meanwhile sees this. `phase` is nil if the
    /// policy has no `server_deadline`, and `pollIn` runs to the next phase or the timeout.
    case inFlight(attempt: Int, phase: Phase?, elapsed: Duration, pollIn: Duration)
    /// The last response is the answer.
    case done
    /// The call has ended without an answer.
    case stop(Stop)
}

/// Why a call waits.
public enum WaitReason: Int32, Sendable, CaseIterable, CustomStringConvertible {
    /// Before a retry, for the policy's own time.
    case backoff = 1
    /// Before a retry, for the time that the server asked.
    case hint
    /// A throttle has paused the whole key.
    case pause
    /// For the call's turn under the rate limit.
    case rateLimit
    /// For a slot under the policy's `max_in_flight`.
    case concurrency
    /// For its turn under a limit that refusals have taught.
    case learned
    /// For its turn under a limit that the server has advertised.
    case advertised
    /// For the end of an outage.
    case outage
    /// For a fleet's allowance.
    case fleet
    /// A reason from a C library that is newer than this package.
    case other = 0

    /// The name in JSON and logs, such as `rate_limit`.
    public var description: String { name(redial_wait_reason_name(rawValue)) }
}

/// Where the server is with an attempt.
public enum Phase: Int32, Sendable, CaseIterable, CustomStringConvertible {
    /// At work: under `expand`, before 150 s.
    case capture = 1
    /// Working out why it timed out, though a result can still win: from 150 s.
    case classification
    /// Only the answer's transit is left: from 155 s.
    case delivery

    /// The name in JSON and logs, such as `capture`.
    public var description: String { name(redial_phase_name(rawValue)) }
}
