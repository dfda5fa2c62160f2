/// Something that a ``Driver`` did. It holds nothing of the request, and prints as one line.
public enum Event: Sendable, Equatable, SafeToLog {
    /// A call is about to send `attempt`.
    case send(call: UInt64, attempt: Int)
    /// A call begins to wait, or to wait for another reason, before sending `attempt`. `delay` is an estimate.
    /// `status` and `tag` are those of the last attempt's response, if it brought one.
    case wait(call: UInt64, attempt: Int, reason: WaitReason, delay: Duration, status: Int?, tag: String?)
    /// A call has its answer.
    case done(call: UInt64, attempts: Int, status: Int)
    /// A call has stopped, or was cancelled.
    case stop(Stop)

    /// The ``Call/id`` of the call that it is about.
    public var callID: UInt64 {
        switch self {
        case .send(let call, _), .wait(let call, _, _, _, _, _), .done(let call, _, _): call
        case .stop(let stop): stop.callID
        }
    }

    public var description: String { "call \(callID): \(news)" }

    private var news: String {
        switch self {
        case .send(_, let attempt):
            return "attempt \(attempt) is sent"
        case .wait(_, let attempt, let reason, let delay, let status, let tag):
            let cause = (status.map { " after \($0)" } ?? "") + (tag.map { " \(printable($0))" } ?? "")
            return "attempt \(attempt) waits \(delay.milliseconds) ms (\(reason))\(cause)"
        case .done(_, let attempts, let status):
            return "done with \(status) on attempt \(attempts)"
        case .stop(let stop):
            return "stopped (\(stop.reason)): \(stop)"
        }
    }
}
