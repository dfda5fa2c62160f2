import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// One of redial's own timeouts. Its error is the one that `URLSession` gives, with words that say whose it is.
enum Timeout {
    case attempt(Duration)
    case silence(Duration)
    case body

    var error: any Error {
        let cause =
            switch self {
            case .attempt(let time): "the attempt's timeout of \(time.milliseconds) ms ran out"
            case .silence(let time): "the response's body was silent for \(time.milliseconds) ms"
            case .body: "the time for the response's body ran out"
            }
        return URLError(.timedOut, userInfo: [NSLocalizedDescriptionKey: "redial: \(cause)"])
    }
}
