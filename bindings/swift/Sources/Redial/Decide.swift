import CRedial
import Foundation

/// What to do about one reply.
public enum Decision: Sendable, Equatable {
    /// The response is the answer.
    case done
    /// Send again after this long. Other calls on the key should wait out a throttle too.
    case retry(after: Duration, reason: WaitReason, isThrottle: Bool, mayHaveRun: Bool)
    /// Give up.
    case stop(Stop)
}

extension Policy {
    /// Judges one reply, for a client that has its own loop. It keeps no state, so it applies no rate
    /// limit, monthly count, pause, budget or breaker.
    ///
    /// - Parameters:
    ///   - attempt: The attempt that the reply answers, from 1.
    ///   - started: When the call started, for its deadline. Nil means `sent`.
    ///   - sent: When this attempt was sent. Nil means `now`.
    ///   - redirected: The status of a redirect that this attempt followed; 303 if the client hides it.
    ///   - mayHaveRun: Whether an earlier attempt may have run.
    public func decide(
        _ reply: Reply, attempt: Int, options: CallOptions = CallOptions(), started: Now? = nil,
        sent: Now? = nil, redirected: Int? = nil, mayHaveRun: Bool = false, now: Now = .current,
        seed: UInt64 = freshSeed()
    ) throws(RedialError) -> Decision {
        var situation = redial_situation()
        situation.size = MemoryLayout.stride(ofValue: situation)
        (situation.attempt, situation.seed) = (UInt32(clamping: attempt), seed)
        (situation.started, situation.sent, situation.now) = ((started ?? sent ?? now).raw, (sent ?? now).raw, now.raw)
        (situation.redirected, situation.may_have_run) = (Int32(clamping: redirected ?? 0), mayHaveRun ? 1 : 0)

        var options = options.raw
        var decision = redial_decision()
        decision.size = MemoryLayout.stride(ofValue: decision)
        var stop: UnsafeMutablePointer<redial_stop>?
        let result: redial_result
        switch reply {
        case .response(let status, let headers, let body):
            result = body.withUnsafeBytes { [lines = headers.lines] body in
                redial_decide_response(
                    raw, &options, &situation, Int32(clamping: status), lines, lines.count, body.baseAddress,
                    body.count, &decision, &stop)
            }
        case .failure(let failure):
            result = redial_decide_failure(raw, &options, &situation, failure.rawValue, &decision, &stop)
        }
        guard result == REDIAL_OK else { throw RedialError(result) }

        if let stop { return .stop(Stop(taking: stop)) }
        if decision.kind == REDIAL_STEP_DONE { return .done }
        return .retry(
            after: .nanoseconds(decision.delay_ns), reason: WaitReason(rawValue: decision.wait_reason) ?? .other,
            isThrottle: decision.throttle, mayHaveRun: decision.may_have_run)
    }

    /// Whether the decision on a response needs more of its body than has come. Read on while it does, for
    /// ``maxBodyWait`` at most. `options` are the call's, described.
    public func needsBody(status: Int, headers: Headers, body: Data, options: CallOptions) -> Bool {
        var options = options.raw
        return body.withUnsafeBytes { body in
            redial_policy_needs_body(
                raw, &options, Int32(clamping: status), headers.lines, headers.lines.count, body.baseAddress, body.count)
        }
    }

    /// How long in all a decision waits for a body.
    public static let maxBodyWait = Duration.nanoseconds(REDIAL_MAX_BODY_WAIT_NS)
}
