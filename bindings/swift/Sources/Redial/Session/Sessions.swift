import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
    import Synchronization
#endif

/// The sessions of a driver: the caller's, and one for other origins.
final class Sessions: @unchecked Sendable {
    /// Foundation's own, as opposed to a `URLProtocol` of the caller's.
    static let builtInProtocols = URLSessionConfiguration.ephemeral.protocolClasses ?? []

    static let standard: Sessions = {
        let configuration = URLSessionConfiguration.ephemeral.stateless()
        // A request held in the session's queue would use up its timeout, and reach the server out of turn.
        configuration.httpMaximumConnectionsPerHost = 1024
        return Sessions(own: makeSession(configuration))
    }()

    let own: URLSession
    private let lock = NSLock()
    private var madeBare: URLSession?

    private init(own: URLSession) { self.own = own }

    deinit { madeBare?.finishTasksAndInvalidate() }

    /// It has the settings of the caller's, such as a proxy, and nothing that could add a credential.
    var bare: URLSession {
        lock.withLock {
            if let madeBare { return madeBare }
            let configuration = own.configuration.stateless()
            configuration.httpAdditionalHeaders = configuration.httpAdditionalHeaders?.filter { isHarmless("\($0.key)") }
            configuration.protocolClasses = Self.builtInProtocols
            let bare = Self.makeSession(configuration)
            madeBare = bare
            return bare
        }
    }

    #if canImport(FoundationNetworking)
        // Kept for good, since releasing a session that has spoken TLS can crash Foundation.
        private static let twins = Mutex<[URLSession: Sessions]>([:])

        /// The caller's session can't be given a ``Router``, so a twin with its configuration stands in.
        static func around(_ session: URLSession) -> Sessions {
            twins.withLock { twins in
                let twin = twins[session] ?? Sessions(own: makeSession(session.configuration))
                twins[session] = twin
                return twin
            }
        }

        private static func makeSession(_ configuration: URLSessionConfiguration) -> URLSession {
            URLSession(configuration: configuration, delegate: Router(), delegateQueue: DirectQueue())
        }
    #else
        static func around(_ session: URLSession) -> Sessions { Sessions(own: session) }

        private static func makeSession(_ configuration: URLSessionConfiguration) -> URLSession {
            URLSession(configuration: configuration)
        }
    #endif
}

extension URLSessionConfiguration {
    /// A copy with no cache, cookies or credentials.
    fileprivate func stateless() -> URLSessionConfiguration {
        let copy = copy() as! URLSessionConfiguration
        (copy.urlCache, copy.httpCookieStorage, copy.urlCredentialStorage) = (nil, nil, nil)
        return copy
    }
}
