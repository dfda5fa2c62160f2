import Foundation

/// The bytes of a response's body that have come and are not yet read. A client fills it, and one task reads it.
final class BodyBuffer: @unchecked Sendable {
    /// What the reader asks of the client.
    enum Flow { case pause, resume, close }

    /// How far the client may run ahead of the reader.
    private static let room = 1 << 20

    private let signal = Signal()
    private let lock = NSLock()
    private var bytes = Data()
    private var end: Result<Void, any Error>?
    private var hasHead = false
    private var lastArrival = Instant.now
    /// The reader is woken by more bytes than this.
    private var awaited = 0
    private var isPaused = false
    private var client: (@Sendable (Flow) -> Void)?

    /// - Parameter client: Is told of a pause and its end under the lock, so that they keep their order.
    init(client: @escaping @Sendable (Flow) -> Void) { self.client = client }

    /// A body that has come whole.
    init(_ body: Data) { (bytes, end) = (body, .success(())) }

    var isFull: Bool { lock.withLock { isPaused } }

    /// The response's head has come. The body's silence counts from here.
    func begin() {
        lock.withLock { (hasHead, lastArrival) = (true, .now) }
        signal.notify()
    }

    func append(_ chunk: Data) {
        let isAwaited = lock.withLock {
            guard end == nil else { return false }
            if bytes.isEmpty { bytes = chunk } else { bytes.append(chunk) }
            lastArrival = .now
            regulate()
            return bytes.count > awaited
        }
        if isAwaited { signal.notify() }
    }

    /// The client has no more. Only the first end counts.
    func finish(_ error: (any Error)?) { _ = settle(error) }

    /// The reader wants no more. Unless the body has ended, it ends with this error.
    func close(_ error: @autoclosure () -> any Error = CancellationError()) {
        if lock.withLock({ end == nil }) { settle(error())?(.close) }
    }

    /// Whether the head or the end came before the deadline did or the task was cancelled.
    func waitForHead(until deadline: Instant) async -> Bool {
        await signal.wait(until: deadline) { lock.withLock { hasHead || end != nil } }
    }

    /// Waits for the body's end, and leaves its bytes. Silence, the deadline or cancellation ends it with an error.
    func fill(idle: Duration, until deadline: Instant?) async {
        var silenceEnds: Instant { lock.withLock { lastArrival } + idle }
        while !has(moreThan: .max), await !wait(forMoreThan: .max, until: min(silenceEnds, deadline ?? silenceEnds)) {
            if Task.isCancelled { return close() }
            if let deadline, deadline <= .now { return close(timeoutError("the time for the response's body ran out")) }
            if silenceEnds <= .now { return close(silenceError(idle)) }
        }
    }

    /// The unread bytes, and whether the body has ended and with what error.
    var contents: (bytes: Data, hasEnded: Bool, error: (any Error)?) {
        lock.withLock { if case .failure(let error) = end { (bytes, true, error) } else { (bytes, end != nil, nil) } }
    }

    /// Takes the unread bytes, or waits for some. Nil is the end, and an error comes after every byte before it.
    func next(idle: Duration) async throws -> Data? {
        if !has(moreThan: 0), await !wait(forMoreThan: 0, until: .now + idle) {
            close(Task.isCancelled ? CancellationError() : silenceError(idle))
        }
        return try lock.withLock {
            guard !bytes.isEmpty else {
                try end?.get()
                return nil
            }
            defer {
                bytes = Data()
                regulate()
            }
            return bytes
        }
    }

    func wait(forMoreThan count: Int, until deadline: Instant) async -> Bool {
        await signal.wait(until: deadline) { has(moreThan: count) }
    }

    /// True at the body's end too. If false, the signal is notified when it is so.
    private func has(moreThan count: Int) -> Bool {
        lock.withLock {
            awaited = count
            regulate()
            return bytes.count > count || end != nil
        }
    }

    private func silenceError(_ idle: Duration) -> any Error {
        timeoutError("the response's body was silent for \(idle.milliseconds) ms")
    }

    private func regulate() {
        guard isPaused != (bytes.count > max(Self.room, awaited)) else { return }
        isPaused.toggle()
        // A pause is no silence of the server's.
        lastArrival = .now
        client?(isPaused ? .pause : .resume)
    }

    /// Returns the client, which is let go because it owns the buffer.
    private func settle(_ error: (any Error)?) -> (@Sendable (Flow) -> Void)? {
        defer { signal.notify() }
        return lock.withLock {
            defer { client = nil }
            end = end ?? error.map { .failure($0) } ?? .success(())
            return client
        }
    }
}

extension BodyBuffer {
    /// A buffer that a task of its own fills from `chunks`.
    static func reading<Chunks: AsyncSequence & Sendable>(_ chunks: Chunks) -> BodyBuffer
    where Chunks.Element: Sequence<UInt8> {
        let room = Signal()
        let buffer = BodyBuffer(client: { _ in })
        // The lock is held until the task can be closed.
        buffer.lock.withLock {
            let task = Task {
                do {
                    for try await chunk in chunks {
                        buffer.append(chunk as? Data ?? Data(chunk))
                        while buffer.isFull, !Task.isCancelled { await room.wait() }
                        try Task.checkCancellation()
                    }
                    buffer.finish(nil)
                } catch {
                    buffer.finish(error)
                }
            }
            buffer.client = { $0 == .close ? task.cancel() : room.notify() }
        }
        return buffer
    }
}
