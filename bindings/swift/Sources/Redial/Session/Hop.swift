import CRedial
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// One request of an attempt: the caller's, or the one that a redirect leads to.
struct Hop {
    private(set) var request: URLRequest
    /// It, or one before it, has left the caller's origin.
    private(set) var isAbroad = false
    private var redirects: UInt32 = 0

    init(_ request: URLRequest) { self.request = request }

    /// Nil unless the response is a redirect that the core's rule follows.
    func next(after response: HTTPURLResponse, _ isIdempotent: Bool) -> Hop? {
        guard 300..<400 ~= response.statusCode, let location = response.value(forHTTPHeaderField: "Location"),
            let from = request.url?.absoluteString,
            let target = URL(string: location, relativeTo: request.url)?.absoluteURL
        else { return nil }
        let (method, to) = (request.method, target.absoluteString)
        let rule = redial_redirect(
            Int32(response.statusCode), method, method.utf8.count, isIdempotent, from, from.utf8.count, to,
            to.utf8.count, redirects)
        guard rule != 0 else { return nil }

        var next = self
        (next.request.url, next.redirects) = (target, redirects + 1)
        if rule & UInt32(REDIAL_HOP_AS_GET) != 0 {
            (next.request.httpMethod, next.request.httpBody, next.request.httpBodyStream) = ("GET", nil, nil)
            next.keepHeaders { !$0.hasPrefix("content-") && $0 != "transfer-encoding" }
        }
        if rule & UInt32(REDIAL_HOP_OTHER_ORIGIN) != 0 {
            next.isAbroad = true
            next.keepHeaders(isHarmless)
        }
        // A stream has been spent.
        return next.request.httpBodyStream == nil ? next : nil
    }

    private mutating func keepHeaders(_ isKept: (String) -> Bool) {
        for name in (request.allHTTPHeaderFields ?? [:]).keys where !isKept(name.lowercased()) {
            request.setValue(nil, forHTTPHeaderField: name)
        }
    }
}

/// Whether another origin may see a header of this name.
func isHarmless(_ name: String) -> Bool { redial_header_is_harmless(name, name.utf8.count) }
