import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// What one attempt brought.
struct Outcome {
    var response: HTTPURLResponse?
    var body = Data()
    var error: (any Error)?
    /// Set unless the response decides.
    var failure: Failure?

    /// An error's status decides even if its body stalls or breaks off. A success needs its whole body.
    var isErrorResponse: Bool { response.map { $0.statusCode >= 400 } ?? false }

    /// Nil if the attempt was cancelled before it brought anything to judge.
    var reply: Reply? {
        if let failure { return .failure(failure) }
        guard let response, error == nil || isErrorResponse else { return nil }
        let headers = Headers(response.allHeaderFields.map { (key: "\($0.key)", value: "\($0.value)") })
        return .response(status: response.statusCode, headers: headers, body: body)
    }

    /// Ends the attempt with an error. A nil `failure` means that it was cancelled.
    func ended(by error: any Error, as failure: Failure?) -> Outcome {
        Outcome(response: response, body: body, error: error, failure: isErrorResponse ? nil : failure)
    }
}
