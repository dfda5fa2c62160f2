import CRedial
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// What came of one attempt.
public enum Reply: Sendable {
    /// A response. `body` is decoded, or as much of it as could be read.
    case response(status: Int, headers: Headers = [:], body: Data = Data())
    /// No response.
    case failure(Failure)
}

/// Why an attempt brought no response.
public enum Failure: Int32, Sendable, CaseIterable, CustomStringConvertible {
    /// There is proof that the server never took the request: DNS, connect, handshake.
    case notSent = 1
    /// The request can never be sent: a refused certificate, a bad URL.
    case permanent
    /// The attempt's timeout ran out.
    case timedOut
    /// Anything else, and every case of doubt.
    case interrupted

    /// Sorts a `URLError` by its code. Any other error is ``interrupted``.
    ///
    /// The answer is about the last request on the wire. If the session may have followed a redirect or sent the
    /// request again, an earlier one may have run: see ``Call/redirected(status:)``.
    public init(sorting error: any Error) {
        self =
            switch (error as? URLError)?.code {
            case .cannotFindHost?, .cannotConnectToHost?, .dnsLookupFailed?: .notSent
            case .timedOut?: .timedOut
            case .badURL?, .unsupportedURL?, .appTransportSecurityRequiresSecureConnection?,
                .serverCertificateUntrusted?, .serverCertificateHasBadDate?, .serverCertificateHasUnknownRoot?,
                .serverCertificateNotYetValid?, .clientCertificateRejected?, .clientCertificateRequired?,
                .dataLengthExceedsMaximum?:
                .permanent
            // libcurl's refusal of a certificate has no code of its own.
            case .unknown? where error.localizedDescription.contains("certificate"): .permanent
            default: .interrupted
            }
    }

    /// For a success whose body ended with `error`. Nil if it was cancelled.
    init?(ofBody error: any Error) {
        if error is CancellationError || (error as? URLError)?.code == .cancelled { return nil }
        self = Failure(sorting: error) == .timedOut ? .timedOut : .interrupted
    }

    /// The name in JSON and logs, such as `not_sent`.
    public var description: String { name(redial_failure_name(rawValue)) }
}

/// One of redial's own timeouts: the error that `URLSession` gives, with words that say whose it is.
func timeoutError(_ cause: String) -> any Error {
    URLError(.timedOut, userInfo: [NSLocalizedDescriptionKey: "redial: \(cause)"])
}

/// Header names and values. A name may repeat, in any letter case.
public struct Headers: Sendable, ExpressibleByDictionaryLiteral, SafeToLog {
    /// `Name: value` lines, as the C ABI takes them.
    private(set) var lines: [UInt8] = []

    /// Takes a dictionary, or any other sequence of names and values.
    public init(_ fields: some Sequence<(key: String, value: String)>) {
        let (newline, space) = (UInt8(ascii: "\n"), UInt8(ascii: " "))
        lines.reserveCapacity(48 * fields.underestimatedCount)
        for (name, value) in fields {
            let start = lines.count
            lines += name.utf8
            lines.append(UInt8(ascii: ":"))
            lines += value.utf8
            // A line break in a value must not start another header.
            for index in start..<lines.count where lines[index] == newline { lines[index] = space }
            lines.append(newline)
        }
    }

    /// The headers of a response.
    public init(of response: HTTPURLResponse) {
        func text(_ value: Any) -> String { value as? String ?? "\(value)" }
        self.init(response.allHeaderFields.lazy.map { (key: text($0.key.base), value: text($0.value)) })
    }

    public init(dictionaryLiteral fields: (String, String)...) {
        self.init(fields.map { (key: $0, value: $1) })
    }

    /// Leaves out the values, which may hold a key.
    public var description: String { "Headers(\(lines.count) bytes)" }
}
