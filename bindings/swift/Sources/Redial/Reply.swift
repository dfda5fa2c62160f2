import CRedial
import Foundation

/// What came of one attempt.
public enum Reply: Sendable {
    /// A response. `body` is decoded, or as much of it as could be read; under status 400 it is not looked at.
    case response(status: Int, headers: Headers = [:], body: Data = Data())
    /// No response.
    case failure(Failure)
}

/// Why an attempt brought no response.
public enum Failure: Sendable, CaseIterable, Coded, CustomStringConvertible {
    /// There is proof that the server never took the request: DNS, connect, handshake.
    case notSent
    /// The request can never be sent: a refused certificate, a bad URL.
    case permanent
    /// The attempt's timeout ran out.
    case timedOut
    /// Anything else, and every case of doubt.
    case interrupted

    var code: Int32 {
        switch self {
        case .notSent: REDIAL_FAILURE_NOT_SENT
        case .permanent: REDIAL_FAILURE_PERMANENT
        case .timedOut: REDIAL_FAILURE_TIMED_OUT
        case .interrupted: REDIAL_FAILURE_INTERRUPTED
        }
    }

    /// The name in JSON and logs, such as `not_sent`.
    public var description: String { name(redial_failure_name) }
}

/// Header names and values. A name may repeat, in any letter case.
public struct Headers: Sendable, ExpressibleByDictionaryLiteral, SafeToLog {
    /// `Name: value` lines, as the C ABI takes them.
    private(set) var lines: [CChar] = []

    /// Takes a dictionary, or any other sequence of names and values.
    public init(_ fields: some Sequence<(key: String, value: String)>) {
        let (newline, space) = (UInt8(ascii: "\n"), UInt8(ascii: " "))
        for (name, value) in fields {
            // A line break in a value must not start another header.
            lines += "\(name):\(value)".utf8.lazy.map { CChar(truncatingIfNeeded: $0 == newline ? space : $0) }
            lines.append(CChar(newline))
        }
    }

    public init(dictionaryLiteral fields: (String, String)...) {
        self.init(fields.map { (key: $0, value: $1) })
    }

    /// Leaves out the values, which may hold a key.
    public var description: String { "Headers(\(lines.count) bytes)" }
}
