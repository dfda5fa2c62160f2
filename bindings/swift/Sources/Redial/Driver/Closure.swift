import Foundation

extension Driver {
    /// A response from a client of your own. `Value` is whatever you want back of it, such as its head.
    public struct Answer<Value: Sendable>: Sendable {
        /// The URL that gave the response, if the client followed a redirect. A refusal from another origin then holds
        /// back none of the API's calls.
        public var redirectedTo: URL?
        fileprivate let value: Value
        fileprivate let status: Int
        fileprivate let headers: Headers
        fileprivate let wasRedirected: Bool
        fileprivate let open: @Sendable () -> BodyBuffer

        /// For a body that has been read. `wasRedirected` says that the client followed a redirect to get it.
        public init(_ value: Value, status: Int, headers: Headers, body: Data = Data(), wasRedirected: Bool = false) {
            (self.value, self.status, self.headers, self.wasRedirected) = (value, status, headers, wasRedirected)
            open = { @Sendable in BodyBuffer(body) }
        }

        /// For a body that is still to come, in chunks of bytes.
        public init<Chunks: AsyncSequence & Sendable>(
            _ value: Value, status: Int, headers: Headers, body: Chunks, wasRedirected: Bool = false
        ) where Chunks.Element: Sequence<UInt8> {
            (self.value, self.status, self.headers, self.wasRedirected) = (value, status, headers, wasRedirected)
            open = { @Sendable in BodyBuffer.reading(body) }
        }
    }

    /// Runs a request on a client of your own, calling `send` for each attempt, and cancelling it at its timeout.
    ///
    /// As a middleware must, it returns the last response whatever its status, with every byte of its body. `stop`
    /// is nil if the call is done.
    ///
    /// - Parameters:
    ///   - body: The request's body, for a policy that reads a cost or a scope from it.
    ///   - sendsOnce: Your word that `send` follows no redirect and resends nothing. Without it no error proves
    ///     that the request didn't run, so only an idempotent one is sent again after an error.
    ///   - sorting: Says what an error of `send` means.
    /// - Throws: `CancellationError` if the task is cancelled, and ``Stopped`` if the call ends with no response.
    public func run<Value>(
        method: String, url: String, headers: Headers = [:], body: Data = Data(),
        options: CallOptions = CallOptions(), sendsOnce: Bool = false,
        sorting: (any Error) -> Failure = Failure.init(sorting:),
        send: @Sendable () async throws -> Answer<Value>
    ) async throws -> (value: Value, body: Body, stop: Stop?) {
        var exchange = Exchange<Value>(Call.Request(method: method, url: url, headers: headers, body: body), options, on: self)
        let stop = try await exchange.run { _, timer in
            switch await race(send, until: timer.deadline) {
            case .success(let answer)?:
                if answer.wasRedirected || answer.redirectedTo != nil {
                    try timer.call.redirected(status: 303, from: url, to: answer.redirectedTo?.absoluteString ?? "")
                }
                return .response(.init(value: answer.value, status: answer.status, headers: answer.headers, body: answer.open()))
            case .failure(let error)? where !Task.isCancelled:
                if !sendsOnce { try timer.call.redirected(status: 303) }
                return .error(error, sorting(error))
            default:
                return timer.missed()
            }
        }
        if let value = exchange.response?.value, let body = exchange.body { return (value, body, stop) }
        throw Stopped(stop: stop!, response: nil, body: Data(), underlying: exchange.error)
    }
}

/// Nil if the deadline or cancellation came first. The work has then been cancelled, and has returned.
private func race<Value: Sendable>(
    _ work: @Sendable () async throws -> Value, until deadline: Instant
) async -> Result<Value, any Error>? {
    let end = Latch()
    async let value = end.open(after: work)
    guard await end.wait(until: deadline) else { return nil }
    do { return .success(try await value) } catch { return .failure(error) }
}

/// Something that happens once.
private final class Latch: @unchecked Sendable {
    private let signal = Signal()
    private let lock = NSLock()
    private var isOpen = false

    func open<Value: Sendable>(after work: @Sendable () async throws -> Value) async throws -> Value {
        defer {
            lock.withLock { isOpen = true }
            signal.notify()
        }
        return try await work()
    }

    func wait(until deadline: Instant) async -> Bool { await signal.wait(until: deadline) { lock.withLock { isOpen } } }
}
