import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// One request on the wire, and its task's delegate. It refuses the session's own redirects and resends.
final class Transfer: NSObject, URLSessionDataDelegate, @unchecked Sendable {
    private static let connectTimeout = Duration.seconds(10)
    /// A request that is on its way sooner than this has not been held up, and earns no more time.
    private static let prompt = Duration.milliseconds(100)
    /// Replaces the session's timeout, whose default would cut a slow reply. The driver times one that the caller set.
    private static let year: TimeInterval = 365 * 86400
    #if canImport(FoundationNetworking)
        private static let isOnLibcurl = true
    #else
        private static let isOnLibcurl = false
    #endif

    let progress: Session.Progress
    private let request: URLRequest
    private let session: Session
    /// Set before the task starts.
    private var body: BodyBuffer!
    private let lock = NSLock()
    private var head: HTTPURLResponse?
    private var wasResent = false
    private var wasNeverStarted = false
    private var isCancelled = false

    init(_ request: URLRequest, on session: Session) {
        (self.request, self.session, progress) = (request, session, Session.Progress(request.url))
    }

    /// Returns at the response's head. The body goes on into its buffer.
    func run(_ timer: AttemptTimer) async -> Outcome<HTTPURLResponse> {
        guard let url = request.url, ["https", "http"].contains(url.scheme?.lowercased()) else {
            return .error(URLError(.unsupportedURL), .permanent)
        }
        let (task, started) = (session.urlSession.dataTask(with: prepared), Instant.now)
        body = BodyBuffer { [self] in steer(task, $0) }
        // The session may not queue at all, as over HTTP/2. A read has no body to show that, and is safe to repeat.
        if !request.canHaveBody { progress.leaveQueue() }
        session.add(progress)
        task.delegate = self
        task.resume()

        var connectDeadline: Instant { progress.movedAt + Self.connectTimeout }
        func reportProgress() { if progress.movedAt > started + Self.prompt { timer.restart(from: progress.movedAt) } }
        var (isConnecting, gaveUp) = (true, false)
        while await !body.waitForHead(until: isConnecting ? min(timer.deadline, connectDeadline) : timer.deadline) {
            reportProgress()
            if Task.isCancelled || timer.deadline <= .now {
                body.close()
                return timer.missed()
            }
            guard isConnecting, connectDeadline <= .now else { continue }
            (isConnecting, gaveUp) = (false, hasCountedNothing(task))
            // Only once the task has ended is its count of bytes final.
            if gaveUp { steer(task, .close) }
        }
        guard let head = lock.withLock({ head }) else {
            let error = gaveUp ? URLError(.cannotConnectToHost) : body.contents.error ?? URLError(.badServerResponse)
            return .error(error, failure(of: error, in: task, isOurs: gaveUp))
        }
        reportProgress()
        let location = 300..<400 ~= head.statusCode ? head.value(forHTTPHeaderField: "Location") : nil
        let redirect = location.flatMap { $0.isEmpty ? nil : URL(string: $0, relativeTo: url) }.map { (url, $0.absoluteURL) }
        return .response(.init(value: head, status: head.statusCode, headers: Headers(of: head), body: body, redirect: redirect))
    }

    private var prepared: URLRequest {
        var request = request
        request.timeoutInterval = Self.year
        #if canImport(FoundationNetworking)
            request.guardAgainstResend()
        #endif
        return request
    }

    private func steer(_ task: URLSessionTask, _ flow: BodyBuffer.Flow) {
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
        let carrier: AnyClass? = session.urlSession.configuration.protocolClasses?.first {
            ($0 as? URLProtocol.Type)?.canInit(with: request) == true
        }
        return session.urlSession !== URLSession.shared && Sessions.builtInProtocols.contains { $0 == carrier }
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
        body.begin()
    }

    private func end(_ task: URLSessionTask, _ error: (any Error)?) {
        // On libcurl, the head of a redirect that leads nowhere is not announced.
        if error == nil, lock.withLock({ head == nil }) { receive(task.response) }
        session.remove(progress)
        body.finish(error)
    }

    func urlSession(
        _: URLSession, dataTask _: URLSessionDataTask, didReceive response: URLResponse,
        completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
    ) {
        receive(response)
        completionHandler(.allow)
    }

    func urlSession(
        _: URLSession, task _: URLSessionTask, didSendBodyData _: Int64, totalBytesSent _: Int64,
        totalBytesExpectedToSend _: Int64
    ) {
        progress.move()
    }

    func urlSession(_: URLSession, dataTask _: URLSessionDataTask, didReceive data: Data) { body.append(data) }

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

extension URLRequest {
    var canHaveBody: Bool { !["GET", "HEAD"].contains(httpMethod ?? "GET") }
}
