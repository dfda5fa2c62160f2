import Foundation

/// What one attempt brought. `Value` is the client's own form of a response's head.
struct Outcome<Value> {
    struct Response {
        let value: Value
        let status: Int
        let headers: Headers
        let inbox: Inbox
    }

    var response: Response?
    var error: (any Error)?
    /// Set unless the response decides, or the attempt was cancelled.
    var failure: Failure?
    /// The start of the body, as far as the decision waited for it.
    var peeked = Data()

    /// Nil if the attempt was cancelled before it brought anything to judge.
    var reply: Reply? {
        if let failure { return .failure(failure) }
        guard let response, error == nil else { return nil }
        return .response(status: response.status, headers: response.headers, body: peeked)
    }
}

/// The time that an attempt has, to the head of its last response.
struct Allowance {
    let timeout: Duration
    let deadline: Instant

    init(_ timeout: Duration) { (self.timeout, deadline) = (timeout, .now + timeout) }

    /// Until when the decision waits for a body whose head has just come.
    var peekDeadline: Instant { min(deadline, .now + Policy.maxBodyWait) }

    /// What a wait that brought nothing means.
    func missed<Value>() -> Outcome<Value> {
        Task.isCancelled
            ? Outcome(error: CancellationError()) : Outcome(error: Timeout.attempt(timeout).error, failure: .timedOut)
    }
}
