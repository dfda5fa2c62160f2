import CRedial
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// One attempt: one request on the wire.
struct Transfer {
    private static let connectTimeout = Duration.seconds(10)
    /// How long each 64 KiB of an error's body may take. It nearly always comes with the head.
    private static let errorBodyTimeout = Duration.seconds(5)

    private let request: URLRequest
    private let session: URLSession

    init(_ request: URLRequest, on session: URLSession) {
        (self.request, self.session) = (request, session)
    }

    func run(timeout: Duration) async -> Outcome {
        guard ["http", "https"].contains(request.url?.scheme?.lowercased()) else {
            return Outcome(error: URLError(.unsupportedURL), failure: .permanent)
        }
        let (signals, feed) = AsyncStream.makeStream(of: Signal.self)
        // A cancelled `Task.sleep` would hold its memory until its time had come.
        func timer(_ delay: Duration, _ signal: Signal) -> any DispatchSourceTimer {
            let timer = DispatchSource.makeTimerSource()
            timer.setEventHandler { feed.yield(signal) }
            timer.schedule(deadline: .now() + delay / .seconds(1))
            timer.activate()
            return timer
        }
        let task = session.dataTask(with: prepared(for: timeout))
        task.delegate = Relay(feed)
        task.resume()
        let timers = [timer(timeout, .timeout), timer(Self.connectTimeout, .connectTimeout)]
        var bodyTimer: (any DispatchSourceTimer)?
        defer {
            for timer in timers { timer.cancel() }
            bodyTimer?.cancel()
        }

        var outcome = Outcome()
        var (wasResent, gaveUpConnecting, nextBlock) = (false, false, 0)
        for await signal in signals {
            switch signal {
            case .head(let response):
                outcome.response = response as? HTTPURLResponse
            case .data(let data):
                outcome.body.append(data)
            case .resend:
                wasResent = true
            case .connectTimeout:
                // Only once the task has ended is its count of bytes final.
                gaveUpConnecting = hasBody && task.countOfBytesSent == 0 && outcome.response == nil
                if gaveUpConnecting { task.cancel() }
            case .timeout:
                task.cancel()
                return outcome.ended(by: URLError(.timedOut), as: .timedOut)
            case .end(nil):
                // A redirect's head comes with no signal of its own.
                outcome.response = task.response as? HTTPURLResponse ?? outcome.response
                if let response = outcome.response, response.statusCode >= 200 { return outcome }
                return outcome.ended(by: URLError(.badServerResponse), as: .interrupted)
            case .end(let error?):
                let error = gaveUpConnecting ? URLError(.cannotConnectToHost) : error
                let wasSent = wasResent || task.countOfBytesSent > 0 || outcome.response != nil
                return outcome.ended(by: error, as: failure(of: error, wasSent: wasSent))
            }
            if outcome.isErrorResponse, outcome.body.count >= nextBlock {
                nextBlock = outcome.body.count + Int(REDIAL_MAX_BODY)
                bodyTimer?.cancel()
                bodyTimer = timer(Self.errorBodyTimeout, .timeout)
            }
        }
        // Only cancelling the caller's task ends the signals.
        task.cancel()
        return outcome.ended(by: CancellationError(), as: nil)
    }

    private func prepared(for timeout: Duration) -> URLRequest {
        var request = request
        // This replaces the session's own timeout, and comes later than the attempt's.
        request.timeoutInterval = TimeInterval(timeout.components.seconds + 60)
        #if canImport(FoundationNetworking)
            request.guardAgainstResend()
        #endif
        return request
    }

    /// Whether the server can't have the request until the session has counted some bytes as sent.
    private var hasBody: Bool { request.canHaveBody && request.httpBody?.isEmpty == false }

    /// Nil if the session, or its delegate, cancelled the task.
    private func failure(of error: any Error, wasSent: Bool) -> Failure? {
        guard let error = error as? URLError else { return .interrupted }
        switch error.code {
        case .cancelled:
            return nil
        case _ where wasSent:
            return .interrupted
        case .badURL, .unsupportedURL, .dataLengthExceedsMaximum, .appTransportSecurityRequiresSecureConnection,
            .serverCertificateUntrusted, .serverCertificateHasBadDate, .serverCertificateHasUnknownRoot,
            .serverCertificateNotYetValid, .clientCertificateRejected, .clientCertificateRequired:
            return .permanent
        // libcurl's refusal of a certificate has no code of its own.
        case .unknown where error.localizedDescription.contains("certificate"):
            return .permanent
        // A request that can have no body may have been resent unseen, and only the resend refused.
        case .cannotFindHost, .cannotConnectToHost, .dnsLookupFailed:
            return request.canHaveBody ? .notSent : .interrupted
        default:
            return hasBody ? .notSent : .interrupted
        }
    }
}

extension URLRequest {
    var canHaveBody: Bool { !["GET", "HEAD"].contains(httpMethod ?? "GET") }
}
