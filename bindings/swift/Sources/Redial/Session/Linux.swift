// Outside Apple's platforms URLSession runs on libcurl, which sends any request again if a reused
// connection dies before the reply. It has no switch for that, but it must first read the body anew,
// and sends nothing if that fails. Foundation never rewinds an `httpBody`, and `Transfer` replaces a
// stream with one that can't be read.
//
// A new session for each attempt would have no connection to reuse, but releasing one that has spoken
// TLS can crash Foundation.

#if canImport(FoundationNetworking)
    import Foundation
    import FoundationNetworking

    final class UnreadableStream: InputStream {
        override var hasBytesAvailable: Bool { true }
        override func read(_: UnsafeMutablePointer<UInt8>, maxLength _: Int) -> Int { -1 }
    }

    /// A session's delegate that passes each task's progress to its `Transfer`. Foundation 6.0 tells only the session's
    /// delegate of it.
    final class Router: NSObject, URLSessionDataDelegate, Sendable {
        func urlSession(
            _ session: URLSession, dataTask task: URLSessionDataTask, didReceive response: URLResponse,
            completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
        ) {
            (task.delegate as? Transfer)?
                .urlSession(session, dataTask: task, didReceive: response, completionHandler: completionHandler)
        }

        func urlSession(
            _: URLSession, task: URLSessionTask, didSendBodyData _: Int64, totalBytesSent _: Int64,
            totalBytesExpectedToSend _: Int64
        ) {
            (task.delegate as? Transfer)?.progress.move()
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

    extension URLRequest {
        /// Gives libcurl a body to read where there is none. The server still sees a length of 0.
        mutating func guardAgainstResend() {
            guard canHaveBody, httpBodyStream == nil, httpBody?.isEmpty ?? true else { return }
            httpBodyStream = InputStream(data: Data())
            setValue("0", forHTTPHeaderField: "Content-Length")
            // A blank value keeps libcurl and Foundation from adding these for the stream.
            for name in ["Transfer-Encoding", "Content-Type"] where value(forHTTPHeaderField: name) == nil {
                setValue(" ", forHTTPHeaderField: name)
            }
        }
    }
#endif
