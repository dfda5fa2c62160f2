import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// Something that happened to a transfer.
enum Signal: Sendable {
    case head(URLResponse)
    case data(Data)
    /// The session set out to send the request again by itself.
    case resend
    case end((any Error)?)
    case connectTimeout
    case timeout
}

/// One task's delegate. It turns callbacks into signals, and refuses redirects and resends.
final class Relay: NSObject, URLSessionDataDelegate, Sendable {
    private let signals: AsyncStream<Signal>.Continuation

    init(_ signals: AsyncStream<Signal>.Continuation) { self.signals = signals }

    func urlSession(
        _: URLSession, dataTask _: URLSessionDataTask, didReceive response: URLResponse,
        completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
    ) {
        signals.yield(.head(response))
        completionHandler(.allow)
    }

    func urlSession(_: URLSession, dataTask _: URLSessionDataTask, didReceive data: Data) {
        signals.yield(.data(data))
    }

    func urlSession(_: URLSession, task _: URLSessionTask, didCompleteWithError error: (any Error)?) {
        signals.yield(.end(error))
    }

    func urlSession(
        _: URLSession, task _: URLSessionTask, willPerformHTTPRedirection _: HTTPURLResponse,
        newRequest _: URLRequest, completionHandler: @escaping @Sendable (URLRequest?) -> Void
    ) {
        completionHandler(nil)
    }

    func urlSession(
        _: URLSession, task: URLSessionTask,
        needNewBodyStream completionHandler: @escaping @Sendable (InputStream?) -> Void
    ) {
        signals.yield(.resend)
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
            _: URLSession, task _: URLSessionTask, didReceive _: URLAuthenticationChallenge,
            completionHandler: @escaping @Sendable (URLSession.AuthChallengeDisposition, URLCredential?) -> Void
        ) {
            signals.yield(.end(nil))
            completionHandler(.cancelAuthenticationChallenge, nil)
        }
    #endif
}
