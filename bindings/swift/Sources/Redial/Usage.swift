import CRedial

/// A key's counters and limits at one instant.
public struct Usage: Sendable, Equatable {
    /// Sends granted since the retrier was made.
    public let sends: Int
    /// How many of those were not a call's first.
    public let retries: Int
    /// Replies that were throttles.
    public let throttles: Int
    /// Calls in the key's queue.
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
    /// Calls that hold a slot.
    public let inFlight: Int
    /// The policy's `max_in_flight`, if it has one.
    public let maxInFlight: Int?
    /// The sends a second that refusals have taught, if they have.
    public let learnedRate: Double?
    /// The cap on calls in flight that refusals have taught, if they have.
    public let learnedInFlight: Int?
    /// What is left of the tightest limit that the server has advertised.
    public let advertisedRemaining: Int?
    /// How long an outage has lasted, if there is one.
    public let outageFor: Duration?
    /// Why the next call waits, if it does.
    public let heldBy: WaitReason?
    /// How many keys calls have named, less the idle ones that were dropped.
    public let keys: Int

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
        inFlight = Int(clamping: raw.in_flight)
        maxInFlight = raw.has_max_in_flight ? Int(clamping: raw.max_in_flight) : nil
        learnedRate = raw.has_learned_rate ? raw.learned_rate : nil
        learnedInFlight = raw.has_learned_in_flight ? Int(clamping: raw.learned_in_flight) : nil
        advertisedRemaining = raw.has_advertised_remaining ? Int(clamping: raw.advertised_remaining) : nil
        outageFor = raw.has_outage_for ? .nanoseconds(raw.outage_for_ns) : nil
        heldBy = raw.held_by == 0 ? nil : WaitReason(rawValue: raw.held_by) ?? .other
        keys = Int(clamping: raw.keys)
    }
}
