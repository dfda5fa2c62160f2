import Foundation

/// Rings bells shortly before their deadlines. Nearly every timeout is far off and never comes, and a timer for each
/// would wake a thread for each request. So one timer looks over them all, and only while there are any.
final class Watch: @unchecked Sendable {
    static let shared = Watch()
    /// A bell is rung once its deadline is this near. From there it needs a timer of its own.
    static let notice = Duration.seconds(2)

    private let lock = NSLock()
    private var bells: [ObjectIdentifier: (bell: Bell, deadline: Instant)] = [:]
    private var isRunning = false

    func add(_ bell: Bell, for deadline: Instant) {
        lock.withLock {
            bells[ObjectIdentifier(bell)] = (bell, deadline)
            if !isRunning { scheduleRound() }
        }
    }

    func remove(_ bell: Bell) { lock.withLock { bells[ObjectIdentifier(bell)] = nil } }

    private func scheduleRound() {
        isRunning = !bells.isEmpty
        if isRunning { DispatchQueue.global().asyncAfter(deadline: .now() + Self.notice / .seconds(2)) { self.makeRound() } }
    }

    private func makeRound() {
        let horizon = Instant.now + Self.notice
        let near = lock.withLock {
            scheduleRound()
            return bells.values.filter { $0.deadline <= horizon }
        }
        for entry in near { entry.bell.ring() }
    }
}
