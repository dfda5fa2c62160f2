import Foundation

extension Driver {
    /// A response's body, in chunks as they come, for one reader. Releasing it ends the transfer.
    ///
    /// It may be read at any later time. A read throws `URLError.timedOut` if it has waited for the policy's
    /// `body_idle_ms`, and `CancellationError` if it waits while its task is cancelled.
    public final class Body: AsyncSequence, @unchecked Sendable, SafeToLog {
        /// What the call was charged, if it has a cost: see ``Retrier/correctCost(_:to:now:)``.
        public let charge: Retrier.Charge?
        let buffer: BodyBuffer
        private let idle: Duration
        private let lock = NSLock()
        /// The call, for as long as it holds a slot.
        private var slot: Call?

        init(_ buffer: BodyBuffer, idle: Duration, of call: Call) {
            (self.buffer, self.idle, charge, slot) = (buffer, idle, call.charge, call.holdsSlot ? call : nil)
        }

        deinit { buffer.close() }

        public struct AsyncIterator: AsyncIteratorProtocol {
            let body: Body

            public func next() async throws -> Data? { try await body.next() }
        }

        public func makeAsyncIterator() -> AsyncIterator { AsyncIterator(body: self) }

        /// Reads all that is left.
        public func collect() async throws -> Data {
            var whole = try await next() ?? Data()
            while let chunk = try await next() { whole.append(chunk) }
            return whole
        }

        public var description: String { "Body" }

        private func next() async throws -> Data? {
            var chunk: Data?
            lock.withLock { slot?.reading(true) }
            defer { lock.withLock { if chunk == nil { slot = nil } else { slot?.reading(false) } } }
            chunk = try await buffer.next(idle: idle)
            return chunk
        }
    }
}
