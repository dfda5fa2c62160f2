import Foundation

/// What each token stands for. The C library never calls back: it lists the tokens of the calls to wake, in one
/// list for a retrier and all its keys.
final class Wakers: @unchecked Sendable {
    private let lock = NSLock()
    private var wakers: [UInt64: @Sendable () -> Void] = [:]
    private var lastToken: UInt64 = 0

    func add(_ waker: @escaping @Sendable () -> Void) -> UInt64 {
        lock.withLock {
            lastToken += 1
            wakers[lastToken] = waker
            return lastToken
        }
    }

    func remove(_ token: UInt64) {
        // Released outside the lock, since it may own another call.
        let waker = lock.withLock { wakers.removeValue(forKey: token) }
        withExtendedLifetime(waker) {}
    }

    func wake(_ token: UInt64) { lock.withLock { wakers[token] }?() }
}
