import Foundation

/// Lets a task sleep until something happens. A notice that finds no sleeper is kept for the next, so none is lost.
final class Signal: @unchecked Sendable {
    private let lock = NSLock()
    private var isPending = false
    private var sleepers: [UnsafeContinuation<Void, Never>] = []

    func notify() {
        let woken = lock.withLock {
            defer { sleepers = [] }
            isPending = sleepers.isEmpty
            return sleepers
        }
        for sleeper in woken { sleeper.resume() }
    }

    /// Returns at a notice, or when the task is cancelled.
    func wait() async {
        await withTaskCancellationHandler {
            await withUnsafeContinuation { sleeper in
                let wasPending = lock.withLock {
                    defer { isPending = false }
                    if !isPending { sleepers.append(sleeper) }
                    return isPending
                }
                if wasPending { sleeper.resume() }
            }
        } onCancel: {
            notify()
        }
    }

    /// Returns after `delay` too. It may return early for no cause.
    func wait(atMost delay: Duration) async {
        // A cancelled `Task.sleep` would hold its memory until its time had come.
        let timer = DispatchSource.makeTimerSource()
        timer.setEventHandler { self.notify() }
        timer.schedule(deadline: .now() + delay / .seconds(1))
        timer.activate()
        await wait()
        timer.cancel()
    }

    /// Whether `condition` held before the deadline came or the task was cancelled. Notify when it may have changed.
    func wait(until deadline: Instant, for condition: () -> Bool) async -> Bool {
        while !condition() {
            let left = deadline - .now
            if left <= .zero || Task.isCancelled { return false }
            if left <= SharedTimer.lead {
                await wait(atMost: left)
            } else {
                SharedTimer.shared.add(self, for: deadline)
                await wait()
                SharedTimer.shared.remove(self)
            }
        }
        return true
    }
}

/// Notifies signals shortly before their deadlines. Nearly every timeout is far off and never comes, and a timer for
/// each would wake a thread for each request. So one timer checks them all, and only while there are any.
private final class SharedTimer: @unchecked Sendable {
    static let shared = SharedTimer()
    /// Once a deadline is this near, it needs a timer of its own.
    static let lead = Duration.seconds(2)

    private let lock = NSLock()
    private var entries: [ObjectIdentifier: (signal: Signal, deadline: Instant)] = [:]
    private var isRunning = false

    func add(_ signal: Signal, for deadline: Instant) {
        lock.withLock {
            entries[ObjectIdentifier(signal)] = (signal, deadline)
            if !isRunning { scheduleCheck() }
        }
    }

    func remove(_ signal: Signal) { lock.withLock { entries[ObjectIdentifier(signal)] = nil } }

    private func scheduleCheck() {
        isRunning = !entries.isEmpty
        if isRunning { DispatchQueue.global().asyncAfter(deadline: .now() + Self.lead / .seconds(2)) { self.check() } }
    }

    private func check() {
        let soon = Instant.now + Self.lead
        let near = lock.withLock {
            scheduleCheck()
            return entries.values.filter { $0.deadline <= soon }
        }
        for entry in near { entry.signal.notify() }
    }
}
