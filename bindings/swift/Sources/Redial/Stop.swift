import CRedial
import Foundation

/// The end of a call that was not done. It prints as one sentence that a person can act on.
public struct Stop: LocalizedError, Equatable, SafeToLog {
    /// Why the call stopped.
    public let reason: Reason
    /// How many sends were made.
    public let attempts: Int
    /// How the last attempt failed, if it did.
    public let failure: Failure?
    /// The status of the last response that any attempt brought.
    public let status: Int?
    /// That response's tag. It is the server's text: show it through ``printable(_:)``.
    public let tag: String?
    /// That response's body, up to 64 KiB. Empty for a success.
    public let body: Data
    /// Whether a deliberate retry makes sense: always, but for ``Reason/rejected``.
    public let isRetryable: Bool
    /// The least time to leave before a deliberate retry, if there is one to give.
    public let retryIn: Duration?
    /// Whether an attempt may have run on the server, so that a retry could do its work twice.
    public let mayHaveRun: Bool
    /// The limit that made the call wait, if one did.
    public let heldBy: WaitReason?
    /// Whether a retry loop above redial should leave the call alone: it has been retried, or may have run.
    public let forbidsRetry: Bool
    /// The call's ``Call/id``.
    public let callID: UInt64
    public let description: String

    public var errorDescription: String? { description }

    init(taking pointer: UnsafeMutablePointer<redial_stop>) {
        defer { redial_stop_free(pointer) }
        let raw = pointer.pointee
        reason = Reason(rawValue: raw.reason) ?? .other
        attempts = Int(clamping: raw.attempts)
        failure = Failure(rawValue: raw.failure)
        status = raw.status == 0 ? nil : Int(raw.status)
        tag = String(raw.tag)
        body = Data(bytes: raw.body.data, count: raw.body.len)
        isRetryable = raw.retryable
        retryIn = raw.has_retry_in ? .nanoseconds(raw.retry_in_ns) : nil
        mayHaveRun = raw.may_have_run
        heldBy = raw.held_by == 0 ? nil : WaitReason(rawValue: raw.held_by) ?? .other
        forbidsRetry = raw.forbids_retry
        callID = raw.call_id
        description = String(cString: raw.message)
    }

    /// Why a call stopped.
    public enum Reason: Int32, Sendable, CaseIterable, CustomStringConvertible {
        /// The same request would fail again.
        case rejected = 1
        /// The request may have run. Only a person or the application may send it again.
        case outcomeUnknown
        /// `max_attempts` sends have been made.
        case attemptsExhausted
        /// The call's deadline leaves no time for another attempt.
        case deadline
        /// The wait would be longer than the policy's `max_wait_ms`.
        case waitTooLong
        /// The key's retry budget is spent.
        case budgetExhausted
        /// The month's or the account's allowance is spent.
        case quotaExhausted
        /// The breaker is open.
        case circuitOpen
        /// The caller gave up.
        case cancelled
        /// A reason from a C library that is newer than this package.
        case other = 0

        /// The name in JSON and logs, such as `outcome_unknown`.
        public var description: String { name(redial_stop_reason_name(rawValue)) }
    }
}
