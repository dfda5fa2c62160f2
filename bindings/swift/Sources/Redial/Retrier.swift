import CRedial
import Foundation

/// What all calls on one API key share: rate limit, monthly count, pause, retry budget and breaker.
///
/// Make one for each key; it is never given the key itself. The core locks it, so tasks may share it.
public final class Retrier: @unchecked Sendable {
    let raw: OpaquePointer

    /// A retrier for an idle key. A seed of your own fixes every jittered wait, for tests.
    public init(policy: Policy = .expand, seed: UInt64 = freshSeed()) {
        raw = withExtendedLifetime(policy) { takeObject { redial_retrier_new(policy.raw, seed, &$0) } }
    }

    /// Goes on from what ``save(now:)`` wrote, under the same policy or another.
    public init(
        restoring saved: Data, policy: Policy = .expand, seed: UInt64 = freshSeed(), now: Now = .current
    ) throws(RedialError) {
        defer { withExtendedLifetime(policy) {} }
        raw = try takeObject { retrier, cause in
            saved.withUnsafeBytes {
                redial_retrier_restore(policy.raw, seed, $0.baseAddress, $0.count, now.raw, &retrier, &cause)
            }
        }
    }

    deinit { redial_retrier_free(raw) }

    /// Starts a call. Its deadline and its age in the queue run from `now`.
    public func call(_ options: CallOptions = CallOptions(), now: Now = .current) -> Call {
        var options = options.raw
        return Call(takeObject { redial_call_new(raw, &options, now.raw, &$0) })
    }

    /// The recent sends, the month's count, the pause and the budget, as a small JSON document.
    public func save(now: Now = .current) -> Data {
        Data((takeText { redial_retrier_save(raw, now.raw, &$0) } ?? "").utf8)
    }

    /// The key's counters and limits.
    public func usage(now: Now = .current) -> Usage {
        var usage = redial_usage()
        usage.size = MemoryLayout.stride(ofValue: usage)
        require(redial_retrier_usage(raw, now.raw, &usage))
        return Usage(usage)
    }

    /// Sets this month's count, from the API's own usage figures for instance.
    public func setMonthCount(_ count: Int, now: Now = .current) {
        require(redial_retrier_set_month_count(raw, UInt64(clamping: count), now.raw))
    }

    /// Ends the key's pause, after an upgrade of the plan for instance.
    public func liftPause() {
        require(redial_retrier_lift_pause(raw))
    }
}
