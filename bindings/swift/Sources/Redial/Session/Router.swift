#if canImport(FoundationNetworking)
    import Foundation
    import FoundationNetworking

    /// A session's delegate that passes each task's progress to its `Transfer`. Outside Apple's platforms,
    /// Foundation 6.0 tells only the session's delegate of it.
    final class Router: NSObject, URLSessionDataDelegate, Sendable {
        func urlSession(
            _ session: URLSession, dataTask task: URLSessionDataTask, didReceive response: URLResponse,
            completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
        ) {
            (task.delegate as? Transfer)?
                .urlSession(session, dataTask: task, didReceive: response, completionHandler: completionHandler)
        }

        func urlSession(_ session: URLSession, dataTask task: URLSessionDataTask, didReceive data: Data) {
            (task.delegate as? Transfer)?.urlSession(session, dataTask: task, didReceive: data)
        }

        func urlSession(_ session: URLSession, task: URLSessionTask, didCompleteWithError error: (any Error)?) {
            (task.delegate as? Transfer)?.urlSession(session, task: task, didCompleteWithError: error)
        }
    }

    /// Makes a delegate's calls on the session's own queue, as Foundation does for `data(for:)`. An operation for each
    /// is the dearest part of a small request. So the delegate must never wait for the session.
    final class DirectQueue: OperationQueue, @unchecked Sendable {
        override func addOperation(_ block: @escaping @Sendable () -> Void) { block() }
    }
#endif
