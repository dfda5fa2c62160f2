import CRedial
import Foundation

/// What all calls on one API key share: its queue, its limits and what has been learned of the server's.
///
/// Make one for each key; it is never given the key itself. The core locks it, so tasks may share it.
public final class Retrier: @unchecked Sendable {
    let raw: OpaquePointer
    let wakers: Wakers
    /// The policy that it was made with.
    public let policy: Policy

    /// What a call was charged under a limit on cost, for ``correctCost(_:to:now:)``.
    public struct Charge: Sendable {
        let raw: redial_charge
    }

    /// A retrier for an idle key. A seed of your own fixes every jittered wait, for tests.
    public init(policy: Policy = .expand, seed: UInt64 = freshSeed()) {
        raw = takeObject { redial_retrier_new(policy.raw, seed, &$0) }
        (self.policy, wakers) = (policy, Wakers())
    }

    /// Goes on from what ``save(now:)`` wrote, under the same policy or another.
    public init(
        restoring saved: Data, policy: Policy = .expand, seed: UInt64 = freshSeed(), now: Now = .current
    ) throws(RedialError) {
        (self.policy, wakers) = (policy, Wakers())
        raw = try takeObject { retrier, cause in
            saved.withUnsafeBytes {
                redial_retrier_restore(policy.raw, seed, $0.baseAddress, $0.count, now.raw, &retrier, &cause)
            }
        }
    }

    private init(key: CallOptions.Label, of parent: Retrier) {
        raw = takeObject { redial_retrier_key(parent.raw, key.raw, &$0) }
        (policy, wakers) = (parent.policy, parent.wakers)
    }

    deinit { redial_retrier_free(raw) }

    /// Starts a call. Its deadline and its age in the queue run from `now`.
    ///
    /// - Parameter onWake: Says to poll the call before its wait is over. It runs on whichever thread made room,
    ///   even before that poll has returned, so it should only set a flag or schedule work.
    public func call(
        _ options: CallOptions = CallOptions(), now: Now = .current, onWake: (@Sendable () -> Void)? = nil
    ) -> Call {
        Call(options, on: self, now: now, onWake: onWake)
    }

    /// The retrier of the calls whose ``CallOptions/key`` has this name, for its usage and for saving.
    public func key(_ name: String) -> Retrier { Retrier(key: CallOptions.Label(name), of: self) }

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
        wakeCalls()
    }

    /// Ends the key's pause, after an upgrade of the plan for instance.
    public func liftPause() {
        require(redial_retrier_lift_pause(raw))
        wakeCalls()
    }

    /// Takes the `rate_limit`, `max_in_flight` and `quota` of another policy, while calls run.
    public func setLimits(from policy: Policy, now: Now = .current) {
        withExtendedLifetime(policy) { require(redial_retrier_set_limits(raw, policy.raw, now.raw)) }
        wakeCalls()
    }

    /// Replaces a call's estimated cost with what the response says that it was.
    public func correctCost(_ charge: Charge, to actual: Int, now: Now = .current) {
        var charge = charge.raw
        require(redial_retrier_correct_cost(raw, &charge, UInt64(clamping: actual), now.raw))
        wakeCalls()
    }

    /// Follows every change to the key, which may have made room for calls that wait.
    func wakeCalls() {
        var token: UInt64 = 0
        while redial_retrier_take_woken(raw, &token, 1) == 1 { wakers.wake(token) }
    }
}
