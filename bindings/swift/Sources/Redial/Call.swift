import CRedial

/// One request's state machine, from ``Retrier/call(_:now:onWake:)``. It is for one task at a time, so it
/// is not `Sendable`. Releasing it frees its place in the queue, and its slot.
public final class Call {
    private let raw: OpaquePointer
    private let retrier: Retrier
    private let token: UInt64?
    /// The last poll's answer.
    private var step = redial_step()

    init(_ raw: OpaquePointer, on retrier: Retrier, token: UInt64?) {
        (self.raw, self.retrier, self.token) = (raw, retrier, token)
        step.size = MemoryLayout.stride(ofValue: step)
    }

    deinit {
        if let token { retrier.wakers.remove(token) }
        redial_call_free(raw)
        retrier.wakeCalls()
    }

    /// Says what to do next. Polling early, late or twice is harmless: a send is granted once, and an
    /// ended call keeps its answer. An attempt whose timeout has run out is taken as timed out.
    public func poll(now: Now = .current) -> Step {
        require(redial_call_poll(raw, now.raw, &step))
        if step.woken { retrier.wakeCalls() }
        let (attempt, delay) = (Int(clamping: step.attempt), Duration.nanoseconds(step.delay_ns))
        switch step.kind {
        case REDIAL_STEP_SEND:
            return .send(attempt: attempt, timeout: .nanoseconds(step.timeout_ns), isShort: step.short_timeout)
        case REDIAL_STEP_WAIT:
            return .wait(delay, reason: WaitReason(code: step.wait_reason) ?? .other)
        case REDIAL_STEP_IN_FLIGHT:
            let elapsed = Duration.nanoseconds(step.elapsed_ns)
            return .inFlight(attempt: attempt, phase: Phase(code: step.phase), elapsed: elapsed, pollIn: delay)
        case REDIAL_STEP_DONE:
            return .done
        default:
            var stop: UnsafeMutablePointer<redial_stop>?
            require(redial_call_stop(raw, &stop))
            return .stop(Stop(taking: stop!))
        }
    }

    /// Hands in what an attempt brought. Poll again for the decision. If it throws, nothing has changed.
    public func handle(_ reply: Reply, attempt: Int, now: Now = .current) throws(RedialError) {
        let attempt = UInt32(clamping: attempt)
        let result: redial_result
        switch reply {
        case .response(let status, let headers, let body):
            result = body.withUnsafeBytes { [lines = headers.lines] body in
                redial_call_handle_response(
                    raw, attempt, Int32(clamping: status), lines, lines.count, body.baseAddress, body.count, now.raw)
            }
        case .failure(let failure):
            result = redial_call_handle_failure(raw, attempt, failure.code, now.raw)
        }
        guard result == REDIAL_OK else { throw RedialError(result) }
        retrier.wakeCalls()
    }

    /// Says that the attempt in flight has followed a redirect, or may have. Call it for each hop, before
    /// ``handle(_:attempt:now:)``. If the client hides the status, pass 303.
    public func redirected(status: Int) throws(RedialError) {
        let result = redial_call_redirected(raw, Int32(clamping: status))
        guard result == REDIAL_OK else { throw RedialError(result) }
    }

    /// Gives up, unless the call has already ended. The next poll stops as cancelled.
    public func cancel(now: Now = .current) {
        require(redial_call_cancel(raw, now.raw))
        retrier.wakeCalls()
    }

    /// If it ``holdsSlot``, call this before and after each read of the body. The call is in flight only in between.
    public func reading(_ isReading: Bool, now: Now = .current) {
        require(redial_call_reading(raw, isReading, now.raw))
        retrier.wakeCalls()
    }

    /// After a poll gave `send`: the silence to allow in a success's body.
    public var bodyIdle: Duration { .nanoseconds(step.body_idle_ns) }

    /// After a poll gave `wait`: an estimate of the whole wait, or nil if an earlier poll has told of this one.
    public var newWait: Duration? { step.is_new ? .nanoseconds(step.expected_ns) : nil }

    /// After a poll gave `done`: whether a cap on calls in flight counts the reading of the body.
    public var holdsSlot: Bool { step.holds_slot }

    /// After a poll gave `done`: what the call was charged, if it has a cost.
    public var charge: Retrier.Charge? { step.has_charge ? Retrier.Charge(raw: step.charge) : nil }

    /// Tells the call from others on its retrier. It is 0 before the first poll.
    public var id: UInt64 { redial_call_id(raw) }

    /// How many sends have been granted.
    public var attempts: Int { Int(clamping: redial_call_attempts(raw)) }

    /// The status of the last response that any attempt brought.
    public var status: Int? {
        let status = redial_call_status(raw)
        return status == 0 ? nil : Int(status)
    }

    /// That response's tag. It is the server's text: show it through ``printable(_:)``.
    public var tag: String? { withExtendedLifetime(self) { String(redial_call_tag(raw)) } }
}

@available(*, unavailable)
extension Call: Sendable {}
