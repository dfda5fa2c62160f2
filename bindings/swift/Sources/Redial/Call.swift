import CRedial
import Foundation

/// One request's state machine, from ``Retrier/call(_:now:onWake:)``. It is for one task at a time, so it
/// is not `Sendable`. Releasing it frees its place in the queue, and its slot.
public final class Call {
    private let raw: OpaquePointer
    private let retrier: Retrier
    private let token: UInt64?
    /// The core's last answer.
    private var step = redial_step()

    init(_ options: CallOptions, on retrier: Retrier, now: Now, onWake: (@Sendable () -> Void)?) {
        (self.retrier, token) = (retrier, onWake.map(retrier.wakers.add))
        var options = options.raw
        options.token = token ?? 0
        raw = takeObject { redial_call_new(retrier.raw, &options, now.raw, &$0) }
        step.size = MemoryLayout.stride(ofValue: step)
    }

    /// Describes the request to the policy and polls, for a driver. The answer is in ``next``.
    init(starting request: Request, _ options: CallOptions, on retrier: Retrier, onWake: @escaping @Sendable () -> Void) {
        (self.retrier, token) = (retrier, retrier.wakers.add(onWake))
        var (options, step) = (options.raw, redial_step())
        (options.token, step.size) = (token ?? 0, MemoryLayout.stride(ofValue: step))
        if request.hasOneShotBody { options.flags |= UInt32(REDIAL_OPTION_ONE_SHOT_BODY) }
        let (method, url, lines) = (request.method, request.url, request.headers.lines)
        raw = takeObject { call in
            request.body.withUnsafeBytes { body in
                redial_call_start(
                    retrier.raw, &options, method, method.utf8.count, url, url.utf8.count, lines, lines.count,
                    body.baseAddress, body.count, redial_clock_now(), &call, &step)
            }
        }
        self.step = step
        passWakes()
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
        passWakes()
        return lastStep
    }

    private func passWakes() { if step.woken { retrier.wakeCalls() } }

    private var lastStep: Step {
        let (attempt, delay) = (Int(clamping: step.attempt), Duration.nanoseconds(step.delay_ns))
        switch step.kind {
        case REDIAL_STEP_SEND:
            return .send(attempt: attempt, timeout: .nanoseconds(step.timeout_ns), isShort: step.short_timeout)
        case REDIAL_STEP_WAIT:
            return .wait(delay, reason: WaitReason(rawValue: step.wait_reason) ?? .other)
        case REDIAL_STEP_IN_FLIGHT:
            let elapsed = Duration.nanoseconds(step.elapsed_ns)
            return .inFlight(attempt: attempt, phase: Phase(rawValue: step.phase), elapsed: elapsed, pollIn: delay)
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
            result = redial_call_handle_failure(raw, attempt, failure.rawValue, now.raw)
        }
        guard result == REDIAL_OK else { throw RedialError(result) }
        retrier.wakeCalls()
    }

    /// Says that the attempt in flight has followed a redirect, or may have. Call it for each hop, before
    /// ``handle(_:attempt:now:)``. If the client hides the status, pass 303. If the two URLs are of different
    /// origins, the reply does not count against the key's limits.
    public func redirected(status: Int, from: String = "", to: String = "") throws(RedialError) {
        let result = redial_call_on_client_redirect(raw, Int32(clamping: status), from, from.utf8.count, to, to.utf8.count)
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

// What a driver uses. After each report, `next` says what to do.
extension Call {
    struct Request {
        let method, url: String
        let headers: Headers
        let body: Data
        var hasOneShotBody = false
    }

    enum Next {
        case step(Step)
        case follow(flags: UInt32, timeLeft: Duration)
        /// Read more of the response's body, for this long at most, and report the response again.
        case read(Duration)
    }

    var next: Next {
        switch step.kind {
        case REDIAL_STEP_FOLLOW: .follow(flags: step.hop, timeLeft: .nanoseconds(step.timeout_ns))
        case REDIAL_STEP_READ: .read(.nanoseconds(step.delay_ns))
        default: .step(lastStep)
        }
    }

    func report(status: Int, headers: Headers, body: Data, hasMore: Bool, redirect: (from: URL, to: URL)?) throws {
        let (from, to) = (redirect?.from.absoluteString ?? "", redirect?.to.absoluteString ?? "")
        let result = body.withUnsafeBytes { [lines = headers.lines] body in
            redial_call_on_response(
                raw, Int32(clamping: status), lines, lines.count, body.baseAddress, body.count, from, from.utf8.count,
                to, to.utf8.count, hasMore ? UInt32(REDIAL_RESPONSE_MORE) : 0, redial_clock_now(), &step)
        }
        guard result == REDIAL_OK else { throw RedialError(result) }
        passWakes()
    }

    func report(_ failure: Failure) {
        require(redial_call_on_failure(raw, failure.rawValue, redial_clock_now(), &step))
        passWakes()
    }

    /// Returns what is now left of the attempt's time.
    func reportProgress(at time: Instant) -> Duration {
        .nanoseconds(redial_call_on_progress(raw, time.elapsed.nanoseconds(), redial_clock_now()))
    }
}

@available(*, unavailable)
extension Call: Sendable {}
