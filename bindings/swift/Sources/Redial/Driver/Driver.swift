import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// Runs requests on a `URLSession` under a retrier. Make one for each API key; its copies share the key's limits.
///
///     let driver = Driver()
///     let (data, response) = try await driver.data(for: request)
public struct Driver: Sendable {
    /// The key's state, for its usage and for saving.
    public let retrier: Retrier
    /// Hears of each wait and stop, on the call's own task.
    public var onEvent: (@Sendable (Event) -> Void)?
    private let session: URLSession

    /// - Parameter session: One that stays valid while calls run. The default keeps no cache, cookies
    ///   or credentials, and queues no request behind others. On Linux only its configuration is used.
    public init(
        retrier: Retrier = Retrier(), session: URLSession? = nil, onEvent: (@Sendable (Event) -> Void)? = nil
    ) {
        self.retrier = retrier
        #if canImport(FoundationNetworking)
            self.session = Router.twin(of: session ?? Self.defaultSession)
        #else
            self.session = session ?? Self.defaultSession
        #endif
        self.onEvent = onEvent
    }

    private static let defaultSession: URLSession = {
        let configuration = URLSessionConfiguration.ephemeral
        configuration.urlCache = nil
        configuration.httpCookieStorage = nil
        configuration.urlCredentialStorage = nil
        // A request held in the session's queue would use up its timeout, and reach the server out of turn.
        configuration.httpMaximumConnectionsPerHost = 1024
        return URLSession(configuration: configuration)
    }()

    /// Sends the request until it is done, and returns its response: under the built-in policies, one
    /// with a status below 400. It follows no redirect.
    ///
    /// Each attempt's timeout comes from `options` or the policy, not from the request or the session.
    ///
    /// - Throws: `CancellationError` if the task is cancelled, and otherwise ``Stopped``.
    public func data(
        for request: URLRequest, options: CallOptions = CallOptions()
    ) async throws -> (Data, HTTPURLResponse) {
        let headers = Headers(request.allHTTPHeaderFields ?? [:])
        var options = options.forRequest(method: request.httpMethod ?? "GET", headers: headers)
        if request.httpBodyStream != nil { options.maxAttempts = 1 }

        let call = retrier.call(options)
        var last = Outcome()
        while true {
            if Task.isCancelled { call.cancel() }
            switch call.poll() {
            case .send(let attempt, let timeout, _):
                last = await Transfer(request, on: session).run(timeout: timeout)
                if let reply = last.reply { try call.handle(reply, attempt: attempt) } else { call.cancel() }
            case .wait(let delay, let reason):
                let (status, tag) = last.failure == nil ? (call.status, call.tag) : (nil, nil)
                onEvent?(.wait(attempt: call.attempts + 1, reason: reason, delay: delay, status: status, tag: tag))
                try? await Task.sleep(for: delay)
            case .done:
                guard let response = last.response else { fatalError("no rule can make a failure done") }
                return (last.body, response)
            case .stop(let stop):
                onEvent?(.stop(stop))
                if stop.reason == .cancelled { try Task.checkCancellation() }
                throw Stopped(stop: stop, response: last.response, body: last.body, underlying: last.error)
            case .inFlight:
                fatalError("every send is answered before the next poll")
            }
        }
    }
}
