import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// Runs requests under a retrier, on a `URLSession` or any other client. Make one for each API key; its copies
/// share the key's limits.
///
///     let driver = Driver()
///     let (data, response) = try await driver.data(for: request)
public struct Driver: Sendable {
    /// The key's state, for its usage and for saving.
    public let retrier: Retrier
    /// Hears of each send, wait and end, on the call's own task.
    public var onEvent: (@Sendable (Event) -> Void)?
    let sessions: Sessions

    /// - Parameter session: One that stays valid while calls run. The default keeps no cache, cookies
    ///   or credentials, and queues no request behind others. On Linux only its configuration is used.
    public init(
        retrier: Retrier = Retrier(), session: URLSession? = nil, onEvent: (@Sendable (Event) -> Void)? = nil
    ) {
        (self.retrier, sessions, self.onEvent) = (retrier, session.map(Sessions.around) ?? .standard, onEvent)
    }

    /// How a call ended, and what its last attempt brought. `body` is there if a response is.
    struct Ending<Value> {
        let last: Outcome<Value>
        let body: Body?
        let stop: Stop?
    }

    /// The loop under every way to send. It throws only if the task is cancelled.
    ///
    /// - Parameter wantsWhole: Whether a success counts only with its whole body.
    func drive<Value>(
        _ options: CallOptions, wantsWhole: Bool, send: (Call, Allowance) async throws -> Outcome<Value>
    ) async throws -> Ending<Value> {
        let bell = Bell()
        let deadline = options.deadline.map { Instant.now + min($0, .seconds(Int64.max)) }
        let call = retrier.call(options, onWake: { bell.ring() })
        var (last, idle) = (Outcome<Value>(), Duration.zero)
        func end(_ stop: Stop?) -> Ending<Value> {
            Ending(last: last, body: last.response.map { Body($0.inbox, idle: idle, of: call) }, stop: stop)
        }
        while true {
            if Task.isCancelled { call.cancel() }
            switch call.poll() {
            case .send(let attempt, let timeout, _):
                last.response?.inbox.close()
                onEvent?(.send(call: call.id, attempt: attempt))
                let allowance = Allowance(timeout)
                (last, idle) = (try await send(call, allowance), call.bodyIdle)
                if let response = last.response {
                    last.peeked = await response.inbox.peek(until: allowance.peekDeadline) {
                        retrier.policy.needsBody(
                            status: response.status, headers: response.headers, body: $0, options: options)
                    }
                    if wantsWhole, response.status < 400 {
                        await response.inbox.fill(idle: idle, until: deadline)
                        last.error = response.inbox.contents.error
                        last.failure = last.error.flatMap(Failure.init(ofBody:))
                    }
                }
                if let reply = last.reply { try call.handle(reply, attempt: attempt) } else { call.cancel() }
            case .wait(let delay, let reason):
                if let onEvent, let expected = call.newWait {
                    let (status, tag) = last.failure == nil ? (call.status, call.tag) : (nil, nil)
                    let (id, next) = (call.id, call.attempts + 1)
                    onEvent(.wait(call: id, attempt: next, reason: reason, delay: expected, status: status, tag: tag))
                }
                await bell.wait(atMost: delay)
            case .done:
                onEvent?(.done(call: call.id, attempts: call.attempts, status: call.status ?? 0))
                return end(nil)
            case .stop(let stop):
                onEvent?(.stop(stop))
                let ending = end(stop)
                if stop.reason == .cancelled { try Task.checkCancellation() }
                return ending
            case .inFlight:
                fatalError("every send is answered before the next poll")
            }
        }
    }
}

extension Failure {
    /// For a success whose body ended with `error`. Nil if it was cancelled.
    fileprivate init?(ofBody error: any Error) {
        if error is CancellationError || (error as? URLError)?.code == .cancelled { return nil }
        self = Failure(sorting: error) == .timedOut ? .timedOut : .interrupted
    }
}
