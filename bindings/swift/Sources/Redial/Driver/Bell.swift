import CRedial
import Foundation

/// A time on the core's monotonic clock. The layout of a `SuspendingClock.Instant` is known only at run time, which
/// slows every value that holds one.
struct Instant: Comparable {
    private let elapsed: Duration

    static var now: Instant { Instant(elapsed: .nanoseconds(redial_clock_now().monotonic_ns)) }

    static func + (start: Instant, time: Duration) -> Instant { Instant(elapsed: start.elapsed + time) }
    static func - (end: Instant, start: Instant) -> Duration { end.elapsed - start.elapsed }
    static func < (first: Instant, second: Instant) -> Bool { first.elapsed < second.elapsed }
}

/// Lets a task sleep until something happens. A ring with no sleeper is kept for the next, so none is lost.
final class Bell: @unchecked Sendable {
    private let lock = NSLock()
    private var isRung = false
    private var sleepers: [UnsafeContinuation<Void, Never>] = []

    func ring() {
        let woken = lock.withLock {
            defer { sleepers = [] }
            isRung = sleepers.isEmpty
            return sleepers
        }
        for sleeper in woken { sleeper.resume() }
    }

    /// Returns at a ring, or when the task is cancelled.
    func wait() async {
        await withTaskCancellationHandler {
            await withUnsafeContinuation { sleeper in
                let wasRung = lock.withLock {
                    defer { isRung = false }
                    if !isRung { sleepers.append(sleeper) }
                    return isRung
                }
                if wasRung { sleeper.resume() }
            }
        } onCancel: {
            ring()
        }
    }

    /// Returns after `delay` too. It may return early for no cause.
    func wait(atMost delay: Duration) async {
        // A cancelled `Task.sleep` would hold its memory until its time had come.
        let timer = DispatchSource.makeTimerSource()
        timer.setEventHandler { self.ring() }
        timer.schedule(deadline: .now() + delay / .seconds(1))
        timer.activate()
        await wait()
        timer.cancel()
    }

    /// Whether `condition` held before the deadline came or the task was cancelled. Ring when it may have changed.
    func wait(until deadline: Instant, for condition: () -> Bool) async -> Bool {
        while !condition() {
            let left = deadline - .now
            if left <= .zero || Task.isCancelled { return false }
            if left <= Watch.notice {
                await wait(atMost: left)
            } else {
                Watch.shared.add(self, for: deadline)
                await wait()
                Watch.shared.remove(self)
            }
        }
        return true
    }
}

/// Something that happens once.
final class Latch: @unchecked Sendable {
    private let bell = Bell()
    private let lock = NSLock()
    private var isOpen = false

    func open<Value: Sendable>(after work: @Sendable () async throws -> Value) async throws -> Value {
        defer {
            lock.withLock { isOpen = true }
            bell.ring()
        }
        return try await work()
    }

    /// Whether it opened before the deadline came or the task was cancelled.
    func wait(until deadline: Instant) async -> Bool {
        await bell.wait(until: deadline) { lock.withLock { isOpen } }
    }
}
