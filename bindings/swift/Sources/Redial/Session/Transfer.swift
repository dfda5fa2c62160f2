import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// One request on the wire, and its task's delegate. It refuses the session's own redirects and resends.
final class Transfer: NSObject, URLSessionDataDelegate, @unchecked Sendable {
    private static let connectTimeout = Duration.seconds(10)
    /// Replaces the session's own timeout, which would cut a slow reply.
    private static let year: TimeInterval = 365 * 86400
    #if canImport(FoundationNetworking)
        private static let isOnLibcurl = true
    #else
        private static let isOnLibcurl = false
    #endif

    private let request: URLRequest
    private let session: URLSession
    /// Set before the task starts.
    private var inbox: Inbox!
    private let lock = NSLock()
    private var head: HTTPURLResponse?
    private var wasResent = false
    private var wasNeverStarted = false
    private var isCancelled = false

    init(_ request: URLRequest, on session: URLSession) {
        (self.request, self.session) = (request, session)
    }

    /// Returns at the response's head. The body goes on into its inbox.
    func run(_ allowance: Allowance) async -> Outcome<HTTPURLResponse> {
        guard let scheme = request.url?.scheme?.lowercased(), scheme == "https" || scheme == "http" else {
            return Outcome(error: URLError(.unsupportedURL), failure: .permanent)
        }
        let task = session.dataTask(with: prepared)
        inbox = Inbox { [self] in steer(task, $0) }
        task.delegate = self
        task.resume()

        var gaveUpConnecting = false
        if await !inbox.waitForHead(until: min(allowance.deadline, .now + Self.connectTimeout)) {
            gaveUpConnecting = allowance.deadline > .now && !Task.isCancelled && hasCountedNothing(task)
            // Only once the task has ended is its count of bytes final.
            if gaveUpConnecting { steer(task, .close) }
            guard await inbox.waitForHead(until: allowance.deadline) else {
                inbox.close()
                return allowance.missed()
            }
        }
        if let head = lock.withLock({ head }) {
            return Outcome(response: .init(value: head, status: head.statusCode, headers: Headers(of: head), inbox: inbox))
        }
        let error = gaveUpConnecting ? URLError(.cannotConnectToHost) : inbox.contents.error ?? URLError(.badServerResponse)
        return Outcome(error: error, failure: failure(of: error, in: task, isOurs: gaveUpConnecting))
    }

    private var prepared: URLRequest {
        var request = request
        request.timeoutInterval = Self.year
        #if canImport(FoundationNetworking)
            request.guardAgainstResend()
        #endif
        return request
    }

    private func steer(_ task: URLSessionTask, _ flow: Inbox.Flow) {
        switch flow {
        case .close:
            lock.withLock { isCancelled = true }
            task.cancel()
        // On libcurl a suspended task starts again, so it would send the request twice.
        case .pause: if !Self.isOnLibcurl { task.suspend() }
        case .resume: if !Self.isOnLibcurl { task.resume() }
        }
    }

    /// Whether the task would have counted a body that it has not. A `URLProtocol` of the caller's counts nothing,
    /// and the shared session may be using one that its configuration doesn't list.
    private func hasCountedNothing(_ task: URLSessionTask) -> Bool {
        guard request.canHaveBody, request.httpBody?.isEmpty == false, task.countOfBytesSent == 0 else { return false }
        let carrier: AnyClass? = session.configuration.protocolClasses?.first {
            ($0 as? URLProtocol.Type)?.canInit(with: request) == true
        }
        return session !== URLSession.shared && Sessions.builtInProtocols.contains { $0 == carrier }
    }

    /// Nil if the session, or its delegate, cancelled the task.
    private func failure(of error: any Error, in task: URLSessionTask, isOurs: Bool) -> Failure? {
        if (error as? URLError)?.code == .cancelled { return nil }
        let (wasResent, wasNeverStarted) = lock.withLock { (self.wasResent, self.wasNeverStarted) }
        if wasResent || task.countOfBytesSent > 0 || task.response != nil { return .interrupted }

        let named = isOurs ? .interrupted : Failure(sorting: error)
        // A request that can have no body may have been resent unseen, and only the resend refused.
        if named == .notSent { return request.canHaveBody ? .notSent : .interrupted }
        // libcurl counts bytes before it sends them. Apple's session counts them after, but has metrics.
        let isProvenUnsent = (Self.isOnLibcurl || wasNeverStarted) && hasCountedNothing(task)
        return isProvenUnsent && named != .permanent ? .notSent : named
    }

    private func receive(_ response: URLResponse?) {
        guard let response = response as? HTTPURLResponse, response.statusCode >= 200 else { return }
        lock.withLock { head = head ?? response }
        inbox.begin()
    }

    private func end(_ task: URLSessionTask, _ error: (any Error)?) {
        // On libcurl, the head of a redirect that leads nowhere is not announced.
        if error == nil, lock.withLock({ head == nil }) { receive(task.response) }
        inbox.finish(error)
    }

    func urlSession(
        _: URLSession, dataTask _: URLSessionDataTask, didReceive response: URLResponse,
        completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
    ) {
        receive(response)
        completionHandler(.allow)
    }

    func urlSession(_: URLSession, dataTask _: URLSessionDataTask, didReceive data: Data) { inbox.append(data) }

    func urlSession(_: URLSession, task: URLSessionTask, didCompleteWithError error: (any Error)?) { end(task, error) }

    func urlSession(_: URLSession, task _: URLSessionTask, didFinishCollecting metrics: URLSessionTaskMetrics) {
        let tries = metrics.transactionMetrics
        lock.withLock { wasNeverStarted = !tries.isEmpty && tries.allSatisfy { $0.requestStartDate == nil } }
    }

    func urlSession(
        _: URLSession, task _: URLSessionTask, willPerformHTTPRedirection _: HTTPURLResponse,
        newRequest _: URLRequest, completionHandler: @escaping @Sendable (URLRequest?) -> Void
    ) {
        // On libcurl, an answer that comes after the task is cancelled aborts the process.
        lock.withLock { if !(isCancelled && Self.isOnLibcurl) { completionHandler(nil) } }
    }

    func urlSession(
        _: URLSession, task: URLSessionTask,
        needNewBodyStream completionHandler: @escaping @Sendable (InputStream?) -> Void
    ) {
        lock.withLock { wasResent = true }
        #if canImport(FoundationNetworking)
            // Given nil, libcurl would go on with the spent stream, and send an empty body.
            completionHandler(task.originalRequest?.httpBodyStream == nil ? nil : UnreadableStream(data: Data()))
        #else
            completionHandler(nil)
        #endif
    }

    #if canImport(FoundationNetworking)
        /// A 401 that asks for a password has come whole. Left to Foundation, the task would never end.
        func urlSession(
            _: URLSession, task: URLSessionTask, didReceive _: URLAuthenticationChallenge,
            completionHandler: @escaping @Sendable (URLSession.AuthChallengeDisposition, URLCredential?) -> Void
        ) {
            end(task, nil)
            // It waits for the session's queue, which this may be running on.
            DispatchQueue.global().async { completionHandler(.cancelAuthenticationChallenge, nil) }
        }
    #endif
}
