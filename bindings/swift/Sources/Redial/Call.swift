import CRedial

/// One request's state machine, from ``Retrier/call(_:now:)``. It is for one task at a time, so it is
/// not `Sendable`. Releasing it frees its place in the queue.
public final class Call {
    private let raw: OpaquePointer

    init(_ raw: OpaquePointer) { self.raw = raw }

    deinit { redial_call_free(raw) }

    /// Says what to do next. Polling early, late or twice is harmless: a send is granted once, and an
    /// ended call keeps its answer. An attempt whose timeout has run out is taken as timed out.
    public func poll(now: Now = .current) -> Step {
        var step = redial_step()
        step.size = MemoryLayout.stride(ofValue: step)
        require(redial_call_poll(raw, now.raw, &step))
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
            let (lines, body) = (headers.lines, body.judged)
            result = redial_call_handle_response(
                raw, attempt, Int32(clamping: status), lines, lines.count, body, body.count, now.raw)
        case .failure(let failure):
            result = redial_call_handle_failure(raw, attempt, failure.code, now.raw)
        }
        guard result == REDIAL_OK else { throw RedialError(result) }
    }

    /// Gives up, unless the call has already ended. The next poll stops as cancelled.
    public func cancel(now: Now = .current) {
        require(redial_call_cancel(raw, now.raw))
    }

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
