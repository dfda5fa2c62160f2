import CRedial

/// What one call does differently from its policy. Nil leaves a setting as it is.
public struct CallOptions: Sendable, Equatable {
    /// Whether sending the request twice is harmless. With nil, a ``Driver`` goes by the request's
    /// method and headers, and anything else assumes that it is not.
    public var idempotent: Bool?
    /// The most sends in all. The first is always allowed.
    public var maxAttempts: Int?
    /// The time allowed for the whole call from its start, waits included.
    public var deadline: Duration?
    /// The time allowed for each attempt.
    public var attemptTimeout: Duration?
    /// The least of the deadline that must be left after a wait, for the wait to be worth making.
    public var minAttempt: Duration?

    public init(
        idempotent: Bool? = nil, maxAttempts: Int? = nil, deadline: Duration? = nil,
        attemptTimeout: Duration? = nil, minAttempt: Duration? = nil
    ) {
        self.idempotent = idempotent
        self.maxAttempts = maxAttempts
        self.deadline = deadline
        self.attemptTimeout = attemptTimeout
        self.minAttempt = minAttempt
    }

    /// Fills in a nil ``idempotent`` from a request's method and idempotency key.
    public func forRequest(method: String, headers: Headers = [:]) -> CallOptions {
        var (raw, options) = (raw, self)
        require(redial_options_for_request(&raw, method, method.utf8.count, headers.lines, headers.lines.count))
        options.idempotent = raw.flags & UInt32(REDIAL_OPTION_IDEMPOTENT) != 0
        return options
    }

    var raw: redial_options {
        var flags: Int32 = 0
        if let idempotent { flags |= idempotent ? REDIAL_OPTION_IDEMPOTENT : REDIAL_OPTION_NOT_IDEMPOTENT }
        if maxAttempts != nil { flags |= REDIAL_OPTION_MAX_ATTEMPTS }
        if deadline != nil { flags |= REDIAL_OPTION_DEADLINE }
        if attemptTimeout != nil { flags |= REDIAL_OPTION_ATTEMPT_TIMEOUT }
        if minAttempt != nil { flags |= REDIAL_OPTION_MIN_ATTEMPT }

        var raw = redial_options()
        raw.size = MemoryLayout.stride(ofValue: raw)
        raw.flags = UInt32(flags)
        raw.max_attempts = UInt32(clamping: maxAttempts ?? 0)
        raw.deadline_ns = deadline?.nanoseconds() ?? 0
        raw.attempt_timeout_ns = attemptTimeout?.nanoseconds() ?? 0
        raw.min_attempt_ns = minAttempt?.nanoseconds() ?? 0
        return raw
    }
}
