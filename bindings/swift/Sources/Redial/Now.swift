import CRedial

/// One reading of two clocks. Every function that takes one reads the system's by default.
public struct Now: Sendable, Equatable {
    /// Measures every wait and deadline. Any origin will do, if one retrier's readings all share it.
    public var monotonic: Duration
    /// Since 1970-01-01 UTC. It serves only dates, the calendar month and saved state.
    public var unix: Duration

    /// A reading of a clock of your own. Don't mix these with ``current`` on one retrier.
    public init(monotonic: Duration, unix: Duration) {
        (self.monotonic, self.unix) = (monotonic, unix)
    }

    /// The system's clocks.
    public static var current: Now {
        let now = redial_clock_now()
        return Now(monotonic: .nanoseconds(now.monotonic_ns), unix: .nanoseconds(now.unix_ns))
    }

    /// Moves both clocks on.
    public static func + (now: Now, elapsed: Duration) -> Now {
        Now(monotonic: now.monotonic + elapsed, unix: now.unix + elapsed)
    }

    var raw: redial_now { redial_now(monotonic_ns: monotonic.nanoseconds(), unix_ns: unix.nanoseconds()) }
}

/// A time on the core's monotonic clock. The layout of a `SuspendingClock.Instant` is known only at run time, which
/// slows every value that holds one.
struct Instant: Comparable {
    let elapsed: Duration

    static var now: Instant { Instant(elapsed: .nanoseconds(redial_clock_now().monotonic_ns)) }

    static func + (start: Instant, time: Duration) -> Instant { Instant(elapsed: start.elapsed + time) }
    static func - (end: Instant, start: Instant) -> Duration { end.elapsed - start.elapsed }
    static func < (first: Instant, second: Instant) -> Bool { first.elapsed < second.elapsed }
}

/// A seed that differs from call to call and from process to process.
public func freshSeed() -> UInt64 { redial_fresh_seed() }

extension Duration {
    /// Rounded up.
    var milliseconds: UInt64 { (self + .nanoseconds(999_999)).nanoseconds() / UInt64(1_000_000) }

    /// Saturates at the ends of `Count`.
    func nanoseconds<Count: FixedWidthInteger>() -> Count {
        if self >= .nanoseconds(Count.max) { return .max }
        if self <= .nanoseconds(Count.min) { return .min }
        return Count(components.seconds) * 1_000_000_000 + Count(components.attoseconds / 1_000_000_000)
    }
}
