import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

extension Driver {
    /// Sends the request until it is done, and returns its response with the whole body. It follows the redirects
    /// that are safe. A success whose body breaks off or falls silent is a failed attempt.
    ///
    /// Each attempt's timeout comes from `options` or the policy, not from the request or the session.
    ///
    /// - Throws: `CancellationError` if the task is cancelled, and otherwise ``Stopped``.
    public func data(
        for request: URLRequest, options: CallOptions = CallOptions()
    ) async throws -> (Data, HTTPURLResponse) {
        let (body, response) = try await fetch(request, options, wantsWhole: true)
        // Only an error that a rule takes for the answer can have more to come.
        return (try await body.collect(), response)
    }

    /// Like ``data(for:options:)``, but returns as soon as the call is done: as a rule, at the response's head.
    /// Nothing is sent again after that.
    public func stream(
        for request: URLRequest, options: CallOptions = CallOptions()
    ) async throws -> (Body, HTTPURLResponse) {
        try await fetch(request, options, wantsWhole: false)
    }

    private func fetch(
        _ request: URLRequest, _ options: CallOptions, wantsWhole: Bool
    ) async throws -> (Body, HTTPURLResponse) {
        var options = options.describing(
            method: request.method, url: request.url?.absoluteString ?? "",
            headers: Headers(request.allHTTPHeaderFields ?? [:]), body: request.httpBody ?? Data(),
            under: retrier.policy)
        if request.httpBodyStream != nil { options.maxAttempts = 1 }
        let isIdempotent = options.idempotent == true

        var deadline = Instant.now
        let ending = try await drive(options, wantsWhole: wantsWhole) { (call, allowance) -> Outcome<HTTPURLResponse> in
            deadline = allowance.deadline
            var hop = Hop(request)
            while true {
                let outcome = await Transfer(hop.request, on: hop.isAbroad ? sessions.bare : sessions.own).run(allowance)
                guard let response = outcome.response, let next = hop.next(after: response.value, isIdempotent) else {
                    return outcome
                }
                response.inbox.close()
                try call.redirected(status: response.status)
                hop = next
            }
        }
        if let stop = ending.stop { throw await stopped(stop, ending, until: deadline) }
        guard let response = ending.last.response?.value, let body = ending.body else {
            fatalError("no rule can make a failure done")
        }
        return (body, response)
    }

    /// Reads the rest of the last response's body, in what is left of its attempt's time.
    private func stopped(_ stop: Stop, _ ending: Ending<HTTPURLResponse>, until deadline: Instant) async -> Stopped {
        guard let response = ending.last.response?.value, let body = ending.body else {
            return Stopped(stop: stop, response: nil, body: Data(), underlying: ending.last.error)
        }
        await body.inbox.fill(idle: Policy.maxBodyWait, until: deadline)
        let (bytes, error) = body.inbox.contents
        return Stopped(
            stop: stop, response: stop.forbidsRetry ? response.forbiddingRetry() : response, body: bytes,
            underlying: error)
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

extension URLRequest {
    var method: String { httpMethod ?? "GET" }
    var canHaveBody: Bool { method != "GET" && method != "HEAD" }
}
