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
public enum WaitReason: Sendable, CaseIterable, Coded, CustomStringConvertible {
    /// Before a retry, for the policy's own time.
    case backoff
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
    case other

    var code: Int32 {
        switch self {
        case .backoff: REDIAL_WAIT_BACKOFF
        case .hint: REDIAL_WAIT_HINT
        case .pause: REDIAL_WAIT_PAUSE
        case .rateLimit: REDIAL_WAIT_RATE_LIMIT
        case .concurrency: REDIAL_WAIT_CONCURRENCY
        case .learned: REDIAL_WAIT_LEARNED
        case .advertised: REDIAL_WAIT_ADVERTISED
        case .outage: REDIAL_WAIT_OUTAGE
        case .fleet: REDIAL_WAIT_FLEET
        case .other: 0
        }
    }

    /// The name in JSON and logs, such as `rate_limit`.
    public var description: String { name(redial_wait_reason_name) }
}

/// Where the server is with an attempt.
public enum Phase: Sendable, CaseIterable, Coded, CustomStringConvertible {
    /// At work: under `expand`, before 150 s.
    case capture
    /// Working out why it timed out, though a result can still win: from 150 s.
    case classification
    /// Only the answer's transit is left: from 155 s.
    case delivery

    var code: Int32 {
        switch self {
        case .capture: REDIAL_PHASE_CAPTURE
        case .classification: REDIAL_PHASE_CLASSIFICATION
        case .delivery: REDIAL_PHASE_DELIVERY
        }
    }

    /// The name in JSON and logs, such as `capture`.
    public var description: String { name(redial_phase_name) }
}
