import CRedial
import Foundation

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
    /// The longest that the call waits in its key's queue, in all. With zero it is sent at once, or stops.
    public var maxQueue: Duration?
    /// Whether a ``Driver`` follows the redirects that are safe.
    public var followsRedirects: Bool
    /// Of the calls that wait on one key, the higher go first.
    public var priority: Int
    /// What the call counts for under a limit on cost, such as its tokens. With nil, the policy estimates it.
    public var cost: Int?
    /// Runs the call on ``Retrier/key(_:)``, so that one driver serves many API keys.
    public var key: Label?
    /// The calls that one refusal holds together. With nil, the policy goes by the request.
    public var scope: Label?
    private var described = Described(raw: redial_options())

    /// What else the policy has read from the request, which only the core understands.
    private struct Described: Equatable {
        let raw: redial_options

        var flags: Int32 { Int32(raw.flags) & REDIAL_OPTION_WRITE }
        private var bytes: [UInt8] { withUnsafeBytes(of: (raw.routes, raw.described)) { Array($0) } }

        static func == (left: Self, right: Self) -> Bool { left.flags == right.flags && left.bytes == right.bytes }
    }

    /// The hash of a key's or a scope's name. The name is not kept, so it may be a credential.
    public struct Label: Sendable, Hashable, ExpressibleByStringLiteral {
        let raw: UInt64

        init(raw: UInt64) { self.raw = raw }
        public init(_ name: String) { raw = redial_label(name, name.utf8.count) }
        public init(stringLiteral name: String) { self.init(name) }
    }

    public init(
        idempotent: Bool? = nil, maxAttempts: Int? = nil, deadline: Duration? = nil,
        attemptTimeout: Duration? = nil, minAttempt: Duration? = nil, priority: Int = 0, cost: Int? = nil,
        key: String? = nil, scope: String? = nil, maxQueue: Duration? = nil, followsRedirects: Bool = true
    ) {
        self.idempotent = idempotent
        (self.maxAttempts, self.deadline, self.attemptTimeout) = (maxAttempts, deadline, attemptTimeout)
        (self.minAttempt, self.maxQueue, self.followsRedirects) = (minAttempt, maxQueue, followsRedirects)
        (self.priority, self.cost) = (priority, cost)
        (self.key, self.scope) = (key.map { Label($0) }, scope.map { Label($0) })
    }

    /// Fills in all that `policy` reads from a request: idempotence, scope, cost and which rules fit. It leaves
    /// what is set, and keeps none of the text. A ``Driver`` does this itself.
    public func describing(
        method: String, url: String, headers: Headers = [:], body: Data = Data(), under policy: Policy
    ) -> CallOptions {
        var (raw, options) = (raw, self)
        body.withUnsafeBytes { body in
            require(
                redial_options_describe(
                    &raw, policy.raw, method, method.utf8.count, url, url.utf8.count, headers.lines,
                    headers.lines.count, body.baseAddress, body.count))
        }
        withExtendedLifetime(policy) {}
        options.idempotent = raw.flags & UInt32(REDIAL_OPTION_IDEMPOTENT) != 0
        options.cost = raw.flags & UInt32(REDIAL_OPTION_COST) != 0 ? Int(clamping: raw.cost) : nil
        options.scope = raw.scope == 0 ? nil : Label(raw: raw.scope)
        options.described = Described(raw: raw)
        return options
    }

    var raw: redial_options {
        var flags = described.flags
        if let idempotent { flags |= idempotent ? REDIAL_OPTION_IDEMPOTENT : REDIAL_OPTION_NOT_IDEMPOTENT }
        if maxAttempts != nil { flags |= REDIAL_OPTION_MAX_ATTEMPTS }
        if deadline != nil { flags |= REDIAL_OPTION_DEADLINE }
        if attemptTimeout != nil { flags |= REDIAL_OPTION_ATTEMPT_TIMEOUT }
        if minAttempt != nil { flags |= REDIAL_OPTION_MIN_ATTEMPT }
        if cost != nil { flags |= REDIAL_OPTION_COST }
        if maxQueue != nil { flags |= REDIAL_OPTION_MAX_QUEUE }
        if !followsRedirects { flags |= REDIAL_OPTION_FOLLOW_NONE }

        var raw = described.raw
        raw.size = MemoryLayout.stride(ofValue: raw)
        raw.flags = UInt32(flags)
        raw.max_attempts = UInt32(clamping: maxAttempts ?? 0)
        raw.deadline_ns = deadline?.nanoseconds() ?? 0
        raw.attempt_timeout_ns = attemptTimeout?.nanoseconds() ?? 0
        raw.min_attempt_ns = minAttempt?.nanoseconds() ?? 0
        raw.max_queue_ns = maxQueue?.nanoseconds() ?? 0
        raw.priority = Int32(clamping: priority)
        raw.cost = UInt64(clamping: cost ?? 0)
        (raw.key, raw.scope) = (key?.raw ?? 0, scope?.raw ?? 0)
        return raw
    }
}
