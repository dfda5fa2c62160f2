import CRedial
import Foundation

/// One capture's deadline as the Expand server keeps it, for mocks, simulators, and services that make
/// the same promise. A client doesn't need it. It is for one task at a time.
public final class Timeline {
    public enum Kind: Sendable {
        /// A synchronous fetch, whose epoch is set before its dispatch.
        case synchronous
        /// An item of a batch, whose epoch is its child's dispatch. It has no classification.
        case batched
    }

    /// Something that happened to a capture.
    public enum Event: Sendable {
        case workerStarted, workerLost, result
        case classifiedQueueOnly, classifiedOther, classificationFailed
    }

    /// Where a capture stands.
    public enum State: Sendable, Equatable {
        /// The fetch is queued or at work, and has not expired.
        case capturing(pollIn: Duration)
        /// A synchronous fetch has expired: classify it. A result can still win.
        case classifying(pollIn: Duration)
        /// A batched item has expired and no child has started. Only an event moves it on.
        case pending
        /// The result won: deliver it.
        case done
        /// Answer with this status and any `Retry-After`, and with ``Timeline/body(url:)``.
        case timedOut(status: Int, tag: String, retryAfter: Duration?)
    }

    private let raw: OpaquePointer

    /// Starts a timeline. Nothing moves its epoch. A nil time is that of the `expand` policy: 150 s of
    /// work, and 5 s of classification.
    public init(_ kind: Kind, work: Duration? = nil, classification: Duration? = nil, epoch: Now = .current) {
        var times = redial_capture_times()
        times.size = MemoryLayout.stride(ofValue: times)
        require(redial_capture_times_default(&times))
        if let work { times.work_ns = work.nanoseconds() }
        if let classification { times.classification_ns = classification.nanoseconds() }
        let kind = kind == .batched ? REDIAL_TIMELINE_BATCHED : REDIAL_TIMELINE_SYNCHRONOUS
        raw = takeObject { redial_timeline_new(kind, &times, epoch.raw, &$0) }
    }

    deinit { redial_timeline_free(raw) }

    /// Takes an event, which may be from before the last poll.
    public func handle(_ event: Event, at time: Now = .current) {
        let code =
            switch event {
            case .workerStarted: REDIAL_EVENT_WORKER_STARTED
            case .workerLost: REDIAL_EVENT_WORKER_LOST
            case .result: REDIAL_EVENT_RESULT
            case .classifiedQueueOnly: REDIAL_EVENT_CLASSIFIED_QUEUE_ONLY
            case .classifiedOther: REDIAL_EVENT_CLASSIFIED_OTHER
            case .classificationFailed: REDIAL_EVENT_CLASSIFICATION_FAILED
            }
        require(redial_timeline_handle(raw, code, time.raw))
    }

    /// A poll can issue the timeout, so hand in an instant's events before polling it.
    public func poll(now: Now = .current) -> State {
        var capture = redial_capture()
        capture.size = MemoryLayout.stride(ofValue: capture)
        require(redial_timeline_poll(raw, now.raw, &capture))
        switch capture.state {
        case REDIAL_CAPTURE_CAPTURING: return .capturing(pollIn: .nanoseconds(capture.delay_ns))
        case REDIAL_CAPTURE_CLASSIFYING: return .classifying(pollIn: .nanoseconds(capture.delay_ns))
        case REDIAL_CAPTURE_PENDING: return .pending
        case REDIAL_CAPTURE_DONE: return .done
        default:
            let retryAfter = capture.has_retry_after ? Duration.nanoseconds(capture.retry_after_ns) : nil
            return .timedOut(status: Int(capture.status), tag: String(capture.tag) ?? "", retryAfter: retryAfter)
        }
    }

    /// The timeout's JSON body for a fetch of `url`. Nil until a poll has timed out.
    public func body(url: String) -> Data? {
        takeText { redial_timeline_body(raw, url, url.utf8.count, &$0) }.map { Data($0.utf8) }
    }
}

@available(*, unavailable)
extension Timeline: Sendable {}
