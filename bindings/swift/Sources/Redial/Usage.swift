import CRedial

/// A key's counters and limits at one instant.
public struct Usage: Sendable, Equatable {
    /// Sends granted since the retrier was made.
    public let sends: Int
    /// How many of those were not a call's first.
    public let retries: Int
    /// Replies that were throttles.
    public let throttles: Int
    /// Calls in the rate limit's queue.
    public let waiting: Int
    /// How many sends the rate limit has room for, if there is one.
    public let room: Int?
    /// Sends in this UTC month.
    public let monthCount: Int
    /// The policy's `quota.per_month`, if it has a quota.
    public let monthLimit: Int?
    /// Tokens in the retry budget, if there is one.
    public let tokens: Double?
    /// What is left of the key's pause, if it is paused.
    public let pausedFor: Duration?
    /// How long the breaker will stop calls, if it is open.
    public let breakerOpenFor: Duration?

    init(_ raw: redial_usage) {
        sends = Int(clamping: raw.sends)
        retries = Int(clamping: raw.retries)
        throttles = Int(clamping: raw.throttles)
        waiting = Int(clamping: raw.waiting)
        room = raw.has_room ? Int(clamping: raw.room) : nil
        monthCount = Int(clamping: raw.month_count)
        monthLimit = raw.has_month_limit ? Int(clamping: raw.month_limit) : nil
        tokens = raw.has_tokens ? raw.tokens : nil
        pausedFor = raw.has_paused_for ? .nanoseconds(raw.paused_for_ns) : nil
        breakerOpenFor = raw.has_breaker_open_for ? .nanoseconds(raw.breaker_open_for_ns) : nil
    }
}
