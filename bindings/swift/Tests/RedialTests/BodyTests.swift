import Foundation
import Redial
import XCTest

/// What the caller gets.
final class BodyTests: DriverCase {
    func testAStopHasTheLastResponseAndItsTypedError() async throws {
        let verdict = #"{"_tag":"FetchNavigationFailed","url":"u"}"#
        let last: [String: Any] = ["status": 502, "headers": [["x-expand-trace-id", "t"]], "body": verdict]
        let end = try await stopped(post(mock.script(["status": 408, "body": "earlier"], last)))
        XCTAssertEqual(end.apiError?.kind, .fetchNavigationFailed(url: "u", failureType: nil))
        XCTAssertEqual(end.response?.value(forHTTPHeaderField: "x-expand-trace-id"), "t")
    }

    func testAStreamGivesItsStartBeforeItsEndAndReleasingItHangsUp() async throws {
        let (port, closed) = (Port(), Log<Bool>())
        port.serve { connection in
            _ = connection.readRequest()
            connection.write(Data("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nx".utf8))
            closed.append(!connection.readRequest())
        }
        do {
            let (body, _) = try await driver.stream(for: post(port.url()))
            let first = try await body.makeAsyncIterator().next()
            XCTAssertEqual(first, Data("x".utf8))
            withExtendedLifetime(body) { XCTAssertEqual(closed.all, []) }
        }
        let wasClosed = try await closed.first()
        XCTAssertTrue(wasClosed)
    }

    func testCancellingEndsARead() async throws {
        try use(#""body_idle_ms": 3600000"#)
        let (body, _) = try await driver.stream(for: post(mock.script(["body": "ab", "stall_after": 1])))
        let task = Task { try await body.collect() }
        task.cancel()
        let error = try await thrown { try await task.value }
        XCTAssertTrue(error is CancellationError, "\(error)")
    }

    func testATimeoutSaysWhoseItIs() async throws {
        try use(#""body_idle_ms": 50"#)
        let stalled = try await post(mock.script(["body": "ab", "stall_after": 1]))
        let silence = try await thrown { try await driver.stream(for: stalled).0.collect() }
        XCTAssertEqual(silence.localizedDescription, "redial: the response's body was silent for 50 ms")

        let slow = try await stopped(post(mock.script(["delay_ms": 3_600_000])), .init(attemptTimeout: .milliseconds(50)))
        XCTAssertEqual(slow.underlying?.localizedDescription, "redial: the attempt's timeout of 50 ms ran out")
        XCTAssertEqual((slow.underlying as? URLError)?.code, .timedOut)
    }

    func testTheWaitForTheHeadIsNoSilenceInTheBody() async throws {
        try use(#""body_idle_ms": 3000"#)
        let slow: [String: Any] = ["delay_ms": 3500, "body": "ab", "drip": ["bytes": 1, "every_ms": 200]]
        let (body, _) = try await driver.data(for: post(mock.script(slow)))
        XCTAssertEqual(body, Data("ab".utf8))
    }

    func testTheCallersDeadlineCoversAWholeBody() async throws {
        try use(#""body_idle_ms": 3600000"#)
        let end = try await stopped(post(mock.script(["body": "ab", "stall_after": 1])), .init(deadline: .seconds(2)))
        XCTAssertEqual(end.stop.failure, .timedOut)
    }

    func testNoKeyReachesAnEventOrAnError() async throws {
        let port = Port()
        let echo = try await mock.script(["status": 408, "body": "x-expand-api-key: test-key"])
        for url in [echo, port.url()] {
            let end = try await stopped(post(url.appending(queryItems: [URLQueryItem(name: "key", value: "test-key")])))
            let printed = ([end] + events.all).map(everyPrinting).joined()
            XCTAssertTrue(printed.contains("attempts_exhausted"))
            XCTAssertFalse(printed.contains("test-key"), printed)
        }
    }
}
