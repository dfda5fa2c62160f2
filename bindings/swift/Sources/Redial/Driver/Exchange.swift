import CRedial
import Foundation

/// What one request brought. `Value` is the client's own form of a response's head.
enum Outcome<Value> {
    struct Response {
        let value: Value
        let status: Int
        let headers: Headers
        let body: BodyBuffer
        /// If it is a redirect: the URL that was asked, and the one that it names.
        var redirect: (from: URL, to: URL)?
    }

    case response(Response)
    /// The failure is nil if the request was cancelled.
    case error(any Error, Failure?)
}

/// One call as a driver runs it: hands the core each thing that happens, and does what the core answers.
struct Exchange<Value> {
    /// Sends the caller's request, changed by the hop if there is one, and returns at the response's head.
    typealias Send = (Hop?, AttemptTimer) async throws -> Outcome<Value>

    /// Whether a success counts only with its whole body.
    var needsWholeBody = false
    /// The caller's own limit on a body's silence, in place of the policy's.
    var ownBodyIdle: Duration?
    /// What the last request brought.
    private(set) var response: Outcome<Value>.Response?
    private(set) var error: (any Error)?
    let timer: AttemptTimer

    private let call: Call
    private let wake = Signal()
    private let onEvent: (@Sendable (Event) -> Void)?
    private let deadline: Instant?
    private var bodyIdle = Duration.zero
    /// How much of the response's body the core has seen.
    private var seen = 0

    init(_ request: Call.Request, _ options: CallOptions, on driver: Driver) {
        (onEvent, deadline) = (driver.onEvent, options.deadline.map { Instant.now + min($0, .seconds(Int64.max)) })
        if Task.isCancelled {
            // Starting the call would count a send.
            call = driver.retrier.call(options)
            call.cancel()
            _ = call.poll()
        } else {
            call = Call(starting: request, options, on: driver.retrier) { [wake] in wake.notify() }
        }
        timer = AttemptTimer(call)
    }

    /// The response's body, for the caller to read.
    var body: Driver.Body? { response.map { Driver.Body($0.body, idle: bodyIdle, of: call) } }

    /// Returns the stop, or nil if the call is done. It throws if the task is cancelled.
    mutating func run(_ send: Send) async throws -> Stop? {
        while true {
            switch call.next {
            case .step(.send(let attempt, let timeout, _)):
                onEvent?(.send(call: call.id, attempt: attempt))
                bodyIdle = ownBodyIdle ?? call.bodyIdle
                timer.start(timeout)
                try await transfer(nil, by: send)
            case .follow(let flags, let timeLeft):
                timer.deadline = .now + timeLeft
                try await transfer(response?.redirect.map { Hop(url: $0.to, flags: flags) }, by: send)
            case .read(let wait):
                _ = await response?.body.wait(forMoreThan: seen, until: .now + wait)
                try reportResponse()
            case .step(.wait(let delay, let reason)):
                if let onEvent, let expected = call.newWait {
                    let (status, tag) = error == nil ? (call.status, call.tag) : (nil, nil)
                    let (id, next) = (call.id, call.attempts + 1)
                    onEvent(.wait(call: id, attempt: next, reason: reason, delay: expected, status: status, tag: tag))
                }
                await wake.wait(atMost: delay)
                if Task.isCancelled { call.cancel() }
                _ = call.poll()
            case .step(.done):
                onEvent?(.done(call: call.id, attempts: call.attempts, status: call.status ?? 0))
                return nil
            case .step(.stop(let stop)):
                onEvent?(.stop(stop))
                if stop.reason == .cancelled, Task.isCancelled {
                    response?.body.close()
                    throw CancellationError()
                }
                return stop
            case .step(.inFlight):
                fatalError("every send is answered before the next poll")
            }
        }
    }

    private mutating func transfer(_ hop: Hop?, by send: Send) async throws {
        response?.body.close()
        (response, error) = (nil, nil)
        switch try await send(hop, timer) {
        case .error(let error, let failure):
            fail(error, failure)
        case .response(let response):
            self.response = response
            if needsWholeBody, response.status < 300 {
                await response.body.fill(idle: bodyIdle, until: deadline)
                if let error = response.body.contents.error { return fail(error, Failure(ofBody: error)) }
            }
            try reportResponse()
        }
    }

    private mutating func reportResponse() throws {
        guard let response else { return }
        let (bytes, hasEnded, _) = response.body.contents
        seen = bytes.count
        // A refusal counts even if the caller gives up while its body is being read.
        try call.report(
            status: response.status, headers: response.headers, body: bytes, hasMore: !hasEnded && !Task.isCancelled,
            redirect: response.redirect)
    }

    private mutating func fail(_ error: any Error, _ failure: Failure?) {
        self.error = error
        if let failure { return call.report(failure) }
        call.cancel()
        _ = call.poll()
    }
}

/// Where a redirect leads, and how the request changes on its way there.
struct Hop {
    let url: URL
    let flags: UInt32

    var isAsGET: Bool { flags & UInt32(REDIAL_HOP_AS_GET) != 0 }
    var isToOtherOrigin: Bool { flags & UInt32(REDIAL_HOP_OTHER_ORIGIN) != 0 }

    func keeps(header name: String) -> Bool { redial_hop_keeps_header(flags, name, name.utf8.count) }
}

/// The time that an attempt has, to the head of its last response.
final class AttemptTimer {
    let call: Call
    var deadline = Instant.now
    private var timeout = Duration.zero

    init(_ call: Call) { self.call = call }

    func start(_ timeout: Duration) { (self.timeout, deadline) = (timeout, .now + timeout) }

    /// The request's body was moving at this time, or the request was queued in the client.
    func restart(from time: Instant) { deadline = .now + call.reportProgress(at: time) }

    /// What a wait that brought nothing means.
    func missed<Value>() -> Outcome<Value> {
        if Task.isCancelled { return .error(CancellationError(), nil) }
        return .error(timeoutError("the attempt's timeout of \(timeout.milliseconds) ms ran out"), .timedOut)
    }
}
