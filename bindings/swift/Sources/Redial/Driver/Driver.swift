import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// Runs requests under a retrier, on a `URLSession` or any other client. Make one for each API key; its copies
/// share the key's limits.
///
///     let driver = Driver(retrier: Retrier(policy: .http))
///     let (data, response) = try await driver.data(for: request)
public struct Driver: Sendable {
    /// The key's state, for its usage and for saving.
    public let retrier: Retrier
    /// Is told of each send, wait and end, on the call's own task.
    public var onEvent: (@Sendable (Event) -> Void)?
    let sessions: Sessions

    /// - Parameter session: One that stays valid while calls run. The default keeps no cache, cookies
    ///   or credentials, and queues no request behind others. On Linux only its configuration is used.
    public init(
        retrier: Retrier = Retrier(), session: URLSession? = nil, onEvent: (@Sendable (Event) -> Void)? = nil
    ) {
        (self.retrier, sessions, self.onEvent) = (retrier, session.map(Sessions.around) ?? .standard, onEvent)
    }

    /// Sends the request until it is done, and returns its response with the whole body. It follows the redirects
    /// that are safe. A success whose body breaks off or falls silent is a failed attempt.
    ///
    /// A `timeoutInterval` of your own, on the request or the session, replaces the policy's timeouts.
    ///
    /// - Throws: `CancellationError` if the task is cancelled, and otherwise ``Stopped``.
    public func data(
        for request: URLRequest, options: CallOptions = CallOptions()
    ) async throws -> (Data, HTTPURLResponse) {
        let (body, response) = try await fetch(request, options, needsWholeBody: true)
        // Only an error that a rule takes for the answer can have more to come.
        return (try await body.collect(), response)
    }

    /// Like ``data(for:options:)``, but returns as soon as the call is done: as a rule, at the response's head.
    /// Nothing is sent again after that.
    public func stream(
        for request: URLRequest, options: CallOptions = CallOptions()
    ) async throws -> (Body, HTTPURLResponse) {
        try await fetch(request, options, needsWholeBody: false)
    }

    private func fetch(
        _ request: URLRequest, _ options: CallOptions, needsWholeBody: Bool
    ) async throws -> (Body, HTTPURLResponse) {
        var options = options
        let ownTimeout = sessions.ownTimeout(for: request)
        options.attemptTimeout = [options.attemptTimeout, ownTimeout].compactMap { $0 }.min()
        var exchange = Exchange<HTTPURLResponse>(Call.Request(request), options, on: self)
        (exchange.needsWholeBody, exchange.ownBodyIdle) = (needsWholeBody, ownTimeout)
        let stop = try await exchange.run { hop, timer in
            let session = hop?.isToOtherOrigin == true ? sessions.anonymous : sessions.own
            return await Transfer(hop.map(request.following) ?? request, on: session).run(timer)
        }

        guard let response = exchange.response?.value, let body = exchange.body else {
            throw Stopped(stop: stop!, response: nil, body: Data(), underlying: exchange.error)
        }
        guard let stop else { return (body, response) }
        await body.buffer.fill(idle: Policy.maxBodyWait, until: exchange.timer.deadline)
        let (bytes, _, error) = body.buffer.contents
        let head = stop.forbidsRetry ? response.forbiddingRetry() : response
        throw Stopped(stop: stop, response: head, body: bytes, underlying: error)
    }
}

extension Call.Request {
    fileprivate init(_ request: URLRequest) {
        self.init(
            method: request.httpMethod ?? "GET", url: request.url?.absoluteString ?? "",
            headers: Headers(request.allHTTPHeaderFields ?? [:]), body: request.httpBody ?? Data(),
            hasOneShotBody: request.httpBodyStream != nil)
    }
}

extension URLRequest {
    fileprivate func following(_ hop: Hop) -> URLRequest {
        var request = self
        request.url = hop.url
        if hop.isAsGET { (request.httpMethod, request.httpBody, request.httpBodyStream) = ("GET", nil, nil) }
        for name in (allHTTPHeaderFields ?? [:]).keys where !hop.keeps(header: name) {
            request.setValue(nil, forHTTPHeaderField: name)
        }
        return request
    }
}

extension HTTPURLResponse {
    /// With the header that stops an SDK's own retries.
    fileprivate func forbiddingRetry() -> HTTPURLResponse {
        let name = "x-should-retry"
        let others = allHeaderFields.map { ("\($0.key)", "\($0.value)") }.filter { $0.0.lowercased() != name }
        let fields = Dictionary(others + [(name, "false")]) { first, _ in first }
        return url.flatMap { HTTPURLResponse(url: $0, statusCode: statusCode, httpVersion: nil, headerFields: fields) }
            ?? self
    }
}
