import CRedial
import Foundation

/// An error response of the Expand API. Reading one can't fail.
///
/// Whatever the body is, the error has its status and text, and its tag if it has one. Printing it
/// escapes the server's words, and leaves out the raw text, which may echo the request.
public struct APIError: LocalizedError, Equatable, SafeToLog {
    /// The response's status.
    public let status: Int
    /// The body's `_tag`, known or not, if it is a string. Show it through ``printable(_:)``.
    public let tag: String?
    /// The body, with U+FFFD for what is not UTF-8. Show it through ``printable(_:)``.
    public let text: String
    /// Which error it is, with its fields.
    public let kind: Kind
    public let description: String

    /// Reads a response. Only the first 64 KiB count.
    ///
    /// Under status 400 the kind is `fetchOriginError`, the one error that comes in a success, or else `other`.
    public init(status: Int, body: Data) {
        let (code, body) = (Int32(UInt16(clamping: status)), Array(body.prefix(Int(REDIAL_MAX_BODY))))
        self.status = status
        tag = takeText { redial_expand_tag(code, body, body.count, &$0) }
        text = String(decoding: body.trimmingPrefix("\u{FEFF}".utf8), as: UTF8.self)
        kind = Kind(tag: tag ?? (status == 429 ? "TooManyRequests" : nil), fields: Fields(body: body))
        description = takeText { redial_expand_message(code, body, body.count, &$0) } ?? ""
    }

    /// The error that a call's last attempt brought, or nil if it brought no error response.
    ///
    /// After a 529 and then a timeout it is nil: "never left the queue" is no longer the news.
    public init?(_ stop: Stop) {
        guard let status = stop.status, status >= 400, stop.failure == nil else { return nil }
        self.init(status: status, body: stop.body)
    }

    /// Any top-level field of the body, such as one that ``Kind`` doesn't know yet. Nil if it is absent,
    /// cut off or of another type.
    public func field<Value: Decodable>(_ name: String, as type: Value.Type = Value.self) -> Value? {
        Fields(body: Array(text.utf8))[name]
    }

    /// The body's `retryable`, which any error may carry. To decide on a retry, ask the ``Stop``.
    public var retryable: Bool? { field("retryable") }

    /// The body's `retryAfterSeconds`, which any error may carry. ``Stop/retryIn`` also takes the
    /// headers into account.
    public var retryAfter: Duration? {
        guard let seconds: Double = field("retryAfterSeconds"), (0..<Double(Int64.max)).contains(seconds) else {
            return nil
        }
        return .seconds(seconds)
    }

    public var errorDescription: String? { description }
}
