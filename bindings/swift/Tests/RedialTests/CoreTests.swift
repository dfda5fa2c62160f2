import Foundation
import Redial
import XCTest

final class CoreTests: XCTestCase {
    func testPoliciesLoadOrNameTheCause() throws {
        let constants: [Policy] = [.expand, .http, .github, .openai, .anthropic, .google, .stripe]
        XCTAssertEqual(Set(constants.map(\.json)), Set(try Policy.builtInNames.map { try Policy(named: $0).json }))
        for name in Policy.builtInNames {
            let document = try Policy(named: name).json
            XCTAssertEqual(try Policy(json: "\u{FEFF}\(document)\r\n").json, document)
        }
        for name in ["nope", "http\0s", ""] {
            XCTAssertThrowsError(try Policy(named: name)) { XCTAssertTrue("\($0)".contains("github"), "\($0)") }
        }
        XCTAssertThrowsError(try Policy(json: #"{"max_attempts": 0}"#)) {
            guard case RedialError.invalidPolicy(let cause) = $0 else { return XCTFail("\($0)") }
            XCTAssertTrue(cause.contains("max_attempts"), cause)
        }
        XCTAssertThrowsError(try Policy(json: Data()))
        XCTAssertThrowsError(try Policy(json: Data([0xff])))
    }

    func testACallReportsItsPhasesAndOutlivesItsRetrier() {
        let call = Retrier().call(now: noon)
        XCTAssertEqual(call.poll(now: noon), .send(attempt: 1, timeout: .seconds(180), isShort: false))
        for (second, phase, left) in [(1, Phase.capture, 149), (150, .classification, 5), (155, .delivery, 25)] {
            XCTAssertEqual(
                call.poll(now: noon + .seconds(second)),
                .inFlight(attempt: 1, phase: phase, elapsed: .seconds(second), pollIn: .seconds(left)))
        }
        let stop = call.poll(now: noon + .seconds(180)).stop
        XCTAssertEqual(stop?.reason, .outcomeUnknown)
        XCTAssertEqual(stop?.failure, .timedOut)
        XCTAssertEqual(stop?.isRetryable, true)
    }

    func testEachCaseHasTheCodeOfItsName() {
        func names(_ cases: [any CustomStringConvertible]) -> String { cases.map(\.description).joined(separator: " ") }
        XCTAssertEqual(names(Failure.allCases + Phase.allCases), "not_sent permanent timed_out interrupted capture classification delivery")
        XCTAssertEqual(
            names(WaitReason.allCases), "backoff hint pause rate_limit concurrency learned_limit advertised_limit outage fleet other")
        XCTAssertEqual(
            names(Stop.Reason.allCases),
            "rejected outcome_unknown attempts_exhausted deadline wait_too_long budget_exhausted quota_exhausted circuit_open cancelled other")
    }

    func testARefusedReplyChangesNothing() throws {
        let call = Retrier().call(now: noon)
        _ = call.poll(now: noon)
        let refusals: [(Int, Int, RedialError)] = [(200, 2, .notInFlight), (200, -1, .notInFlight), (100, 1, .notFinal)]
        for (status, attempt, expected) in refusals {
            XCTAssertThrowsError(try call.handle(.response(status: status), attempt: attempt, now: noon)) {
                XCTAssertEqual($0 as? RedialError, expected)
            }
        }
        for status in [Int.min, .max] {
            XCTAssertThrowsError(try call.handle(.response(status: status), attempt: 1, now: noon))
        }
        try call.handle(.response(status: 204), attempt: 1, now: noon)
        XCTAssertEqual(call.poll(now: noon), .done)
    }

    func testOptionsApplyAndSaturate() throws {
        func first(_ options: CallOptions) -> Step { Retrier().call(options, now: noon).poll(now: noon) }
        XCTAssertEqual(first(.init(attemptTimeout: .seconds(9))), .send(attempt: 1, timeout: .seconds(9), isShort: true))
        XCTAssertEqual(first(.init(deadline: .seconds(-1))).stop?.reason, .deadline)
        XCTAssertEqual(first(.init(maxAttempts: .max, deadline: .seconds(Int64.max))), first(.init()))

        let tight = CallOptions(deadline: .seconds(60), minAttempt: .seconds(59))
        XCTAssertEqual(try Retrier().answered(.response(status: 529), tight).poll(now: noon).stop?.reason, .deadline)
        let once = try Retrier().answered(.response(status: 529), CallOptions(maxAttempts: -1))
        XCTAssertEqual(once.poll(now: noon).stop?.reason, .attemptsExhausted)
    }

    func testALineBreakInAValueAddsNoHeader() {
        let both: [Headers] = [["idempotency-key": "k"], ["a": "\r\nIdempotency-Key: k"]]
        let described = both.map { CallOptions().describing(method: "POST", url: "/", headers: $0, under: .http) }
        XCTAssertEqual(described.map(\.idempotent), [true, false])
    }

    func testDecideNeedsNoState() throws {
        let exact = try Policy(json: #"{"hint_spread": 0}"#)
        let throttle = Reply.response(status: 429, headers: ["Retry-After": "7", "retry-after": "9"])
        XCTAssertEqual(try exact.decide(.response(status: 200), attempt: 1), .done)
        XCTAssertEqual(
            try exact.decide(throttle, attempt: 1),
            .retry(after: .seconds(9), reason: .hint, isThrottle: true, mayHaveRun: false))
        XCTAssertThrowsError(try exact.decide(throttle, attempt: 0))

        let lost = try exact.decide(.failure(.interrupted), attempt: 1, sent: noon, now: noon + .seconds(100))
        guard case .stop(let stop) = lost else { return XCTFail("\(lost)") }
        XCTAssertEqual(stop.retryIn, .seconds(55))

        let options = CallOptions(deadline: .seconds(60))
        let late = try exact.decide(throttle, attempt: 1, options: options, started: noon, now: noon + .seconds(55))
        guard case .stop(let stop) = late else { return XCTFail("\(late)") }
        XCTAssertEqual(stop.reason, .deadline)
    }

    func testDecideTakesWhatWentBefore() throws {
        func stop(_ decision: Decision) -> Stop? { if case .stop(let stop) = decision { stop } else { nil } }
        XCTAssertNil(stop(try Policy.http.decide(.failure(.notSent), attempt: 1)))
        let behindARedirect = try Policy.http.decide(.failure(.notSent), attempt: 1, redirected: 303)
        XCTAssertEqual(stop(behindARedirect)?.reason, .outcomeUnknown)
        XCTAssertEqual(stop(try Policy.http.decide(.response(status: 400), attempt: 2, mayHaveRun: true))?.mayHaveRun, true)
    }

    func testUsageCountsWhatTheKeyDid() throws {
        let retrier = Retrier()
        retrier.setMonthCount(500, now: noon)
        let call = try retrier.answered(.response(status: 429, headers: ["Retry-After": "30"]))
        XCTAssertEqual(retrier.usage(now: noon).pausedFor, .seconds(30))
        retrier.liftPause()
        XCTAssertNil(retrier.usage(now: noon).pausedFor)
        _ = call.poll(now: noon + .seconds(40))

        let usage = retrier.usage(now: noon + .seconds(40))
        XCTAssertEqual([usage.sends, usage.retries, usage.throttles], [2, 1, 1])
        XCTAssertEqual([usage.room, usage.monthCount, usage.monthLimit], [58, 502, 10_000])

        let policy = try Policy(json: #"{"extends": "http", "breaker": {"failures": 1, "open_ms": 9000}}"#)
        let breaking = Retrier(policy: policy)
        _ = try breaking.answered(.failure(.notSent))
        XCTAssertEqual(breaking.usage(now: noon).breakerOpenFor, .seconds(9))
        XCTAssertNil(breaking.usage(now: noon).room)
    }

    func testVersion1OfTheSavedStateOpensAndIsWrittenBack() throws {
        let saved = try Data(contentsOf: checkout.appending(path: "tests/fixtures/state-v1.json"))
        let now = Now(monotonic: .zero, unix: noon.unix + .seconds(10))
        let first = try Retrier(restoring: saved, now: now)
        for retrier in [first, try Retrier(restoring: first.save(now: now), now: now)] {
            let usage = retrier.usage(now: now)
            XCTAssertEqual([usage.room, usage.monthCount], [57, 9003])
            XCTAssertEqual(usage.pausedFor, .seconds(24))
            XCTAssertEqual(usage.tokens.map(Int.init), 98)
        }
    }

    func testBadSavedStateNamesTheCause() {
        for damaged in [Data(), Data("{".utf8), Data([0xff])] {
            XCTAssertThrowsError(try Retrier(restoring: damaged)) {
                guard case RedialError.damagedState = $0 else { return XCTFail("\($0)") }
            }
        }
        XCTAssertThrowsError(try Retrier(restoring: Data(#"{"version": 99}"#.utf8))) {
            guard case RedialError.newerState(let cause) = $0 else { return XCTFail("\($0)") }
            XCTAssertTrue(cause.contains("99"), cause)
        }
    }

    func testTheCaptureTimeline() throws {
        let queued = Timeline(.synchronous, epoch: noon)
        XCTAssertEqual(queued.poll(now: noon), .capturing(pollIn: .seconds(150)))
        XCTAssertEqual(queued.poll(now: noon + .seconds(150)), .classifying(pollIn: .seconds(5)))
        XCTAssertNil(queued.body(url: "u"))
        queued.handle(.classifiedQueueOnly, at: noon + .seconds(151))
        XCTAssertEqual(
            queued.poll(now: noon + .seconds(151)),
            .timedOut(status: 529, tag: "FetchCapacityTimeout", retryAfter: .seconds(5)))
        XCTAssertEqual(
            APIError(status: 529, body: try XCTUnwrap(queued.body(url: "u"))).kind,
            .fetchCapacityTimeout(url: "u", timeout: .seconds(150)))

        func state(after events: Timeline.Event...) -> Timeline.State {
            let item = Timeline(.batched, work: .seconds(1), epoch: noon)
            for event in events { item.handle(event, at: noon) }
            return item.poll(now: noon + .seconds(1))
        }
        XCTAssertEqual(state(), .pending)
        XCTAssertEqual(state(after: .workerStarted, .result), .done)
        XCTAssertEqual(
            state(after: .workerStarted, .workerLost), .timedOut(status: 504, tag: "FetchCaptureTimeout", retryAfter: nil))
    }
}
