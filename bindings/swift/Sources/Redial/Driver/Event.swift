/// Something that a ``Driver`` did. It holds nothing of the request, and prints as one line.
public enum Event: Sendable, Equatable, SafeToLog {
    /// A call is about to wait before sending `attempt`. `status` and `tag` are those of the last
    /// attempt's response, if it brought one.
    case wait(attempt: Int, reason: WaitReason, delay: Duration, status: Int?, tag: String?)
    /// A call has stopped, or was cancelled.
    case stop(Stop)

    public var description: String {
        switch self {
        case .wait(let attempt, let reason, let delay, let status, let tag):
            let milliseconds = (delay + .nanoseconds(999_999)).nanoseconds() / UInt64(1_000_000)
            let cause = (status.map { " after \($0)" } ?? "") + (tag.map { " \(printable($0))" } ?? "")
            return "attempt \(attempt) waits \(milliseconds) ms (\(reason))\(cause)"
        case .stop(let stop):
            return "stopped (\(stop.reason)): \(stop)"
        }
    }
}
