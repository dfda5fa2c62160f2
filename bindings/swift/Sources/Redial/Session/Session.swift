import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// A `URLSession`, and a model of its queue. It doesn't say which requests wait for a connection, but it serves each
/// host in order, on at most `httpMaximumConnectionsPerHost` of them.
final class Session: @unchecked Sendable {
    /// How far a request has come.
    final class Progress: @unchecked Sendable {
        fileprivate let host: String
        private let lock = NSLock()
        private var time: Instant?

        init(_ url: URL?) { host = "\(url?.host ?? ""):\(url?.port ?? 0)" }

        /// When it left the queue, or its body last moved. While it is queued, that is now.
        var movedAt: Instant { lock.withLock { time } ?? .now }

        func move() { lock.withLock { time = .now } }

        func leaveQueue() { lock.withLock { time = time ?? .now } }
    }

    let urlSession: URLSession
    private let connections: Int
    private let lock = NSLock()
    private var requests: [String: [Progress]] = [:]

    init(_ urlSession: URLSession) {
        let limit = urlSession.configuration.httpMaximumConnectionsPerHost
        (self.urlSession, connections) = (urlSession, limit > 0 ? limit : .max)
    }

    func add(_ request: Progress) {
        lock.withLock {
            if requests[request.host]?.count ?? 0 < connections { request.leaveQueue() }
            requests[request.host, default: []].append(request)
        }
    }

    func remove(_ request: Progress) {
        lock.withLock {
            guard var others = requests.removeValue(forKey: request.host) else { return }
            if let index = others.firstIndex(where: { $0 === request }) { others.remove(at: index) }
            if others.count >= connections { others[connections - 1].leaveQueue() }
            if !others.isEmpty { requests[request.host] = others }
        }
    }
}
