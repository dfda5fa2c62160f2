import CRedial
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
    import Synchronization
#endif

/// The sessions of a driver: the caller's, and one for other origins.
final class Sessions: @unchecked Sendable {
    /// Foundation's own, as opposed to a `URLProtocol` of the caller's.
    static let builtInProtocols = URLSessionConfiguration.ephemeral.protocolClasses ?? []
    private static let defaultTimeout = URLSessionConfiguration.ephemeral.timeoutIntervalForRequest

    static let standard: Sessions = {
        let configuration = URLSessionConfiguration.ephemeral.stateless()
        // A request held in the session's queue would reach the server out of turn.
        configuration.httpMaximumConnectionsPerHost = 1024
        return Sessions(own: makeSession(configuration))
    }()

    let own: Session
    private let timeout: TimeInterval
    private let lock = NSLock()
    private var madeAnonymous: Session?

    private init(own: URLSession) { (self.own, timeout) = (Session(own), own.configuration.timeoutIntervalForRequest) }

    deinit { madeAnonymous?.urlSession.finishTasksAndInvalidate() }

    /// It has the settings of the caller's, such as a proxy, and nothing that could add a credential.
    var anonymous: Session {
        lock.withLock {
            if let madeAnonymous { return madeAnonymous }
            let configuration = own.urlSession.configuration.stateless()
            configuration.httpAdditionalHeaders = configuration.httpAdditionalHeaders?.filter {
                redial_header_is_harmless("\($0.key)", "\($0.key)".utf8.count)
            }
            configuration.protocolClasses = Self.builtInProtocols
            let session = Session(Self.makeSession(configuration))
            madeAnonymous = session
            return session
        }
    }

    /// The longest silence that the caller has allowed, on the request or else on the session. Foundation doesn't say
    /// whether a timeout was set, so its default counts as none.
    func ownTimeout(for request: URLRequest) -> Duration? {
        let seconds = request.timeoutInterval == Self.defaultTimeout ? timeout : request.timeoutInterval
        return seconds > 0 && seconds != Self.defaultTimeout ? .seconds(min(seconds, Double(Int32.max))) : nil
    }

    #if canImport(FoundationNetworking)
        // Kept for good, since releasing a session that has spoken TLS can crash Foundation.
        private static let copies = Mutex<[URLSession: Sessions]>([:])

        /// The caller's session can't be given a ``Router``, so one with its configuration stands in.
        static func around(_ session: URLSession) -> Sessions {
            copies.withLock { copies in
                let copy = copies[session] ?? Sessions(own: makeSession(session.configuration))
                copies[session] = copy
                return copy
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
