#if canImport(FoundationNetworking)
    import Foundation
    import FoundationNetworking
    import Synchronization

    /// A session's delegate that passes each task's progress to its `Relay`. Outside Apple's platforms,
    /// Foundation 6.0 tells only the session's delegate of it.
    final class Router: NSObject, URLSessionDataDelegate, Sendable {
        // Kept for good, since releasing a session that has spoken TLS can crash Foundation.
        private static let twins = Mutex<[URLSession: URLSession]>([:])

        /// A session with the same configuration, and a router for its delegate.
        static func twin(of session: URLSession) -> URLSession {
            twins.withLock { twins in
                let twin =
                    twins[session]
                    ?? URLSession(configuration: session.configuration, delegate: Router(), delegateQueue: nil)
                twins[session] = twin
                return twin
            }
        }

        func urlSession(
            _ session: URLSession, dataTask task: URLSessionDataTask, didReceive response: URLResponse,
            completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
        ) {
            (task.delegate as? Relay)?
                .urlSession(session, dataTask: task, didReceive: response, completionHandler: completionHandler)
        }

        func urlSession(_ session: URLSession, dataTask task: URLSessionDataTask, didReceive data: Data) {
            (task.delegate as? Relay)?.urlSession(session, dataTask: task, didReceive: data)
        }

        func urlSession(_ session: URLSession, task: URLSessionTask, didCompleteWithError error: (any Error)?) {
            (task.delegate as? Relay)?.urlSession(session, task: task, didCompleteWithError: error)
        }
    }
#endif
