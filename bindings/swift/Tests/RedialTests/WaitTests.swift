import Foundation
import Redial
import XCTest

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// Waits, timeouts and cancellation.
final class WaitTests: DriverCase {
    func testRetryAfterIsObeyedAndReported() async throws {
        let busy: [String: Any] = ["status": 429, "headers": [["Retry-After", "1"]], "body": #"{"_tag":"Busy"}"#]
        let (body, _) = try await driver.data(for: post(mock.script(busy, ["body": "at last"])))
        XCTAssertEqual(body, Data("at last".utf8))
        let times = try await mock.arrivals().map(\.at_ms)
        XCTAssertEqual(times.count, 2)
        XCTAssertGreaterThanOrEqual(times.last! - times.first!, 1000)

        let wait = try await events.first().description
        XCTAssertNotNil(wait.wholeMatch(of: /attempt 2 waits \d+ ms \(hint\) after 429 Busy/), wait)
    }

    func testCancellingEndsAWait() async throws {
        let request = try await post(mock.script(["status": 529, "headers": [["Retry-After", "3600"]]]))
        let task = Task { [driver] in try await driver!.data(for: request) }
        _ = try await events.first()
        let stop = try await cancel(task)
        XCTAssertFalse(stop.mayHaveRun)
        try await expectArrivals(1)
    }

    func testCancellingAbortsATransfer() async throws {
        let (port, arrived, closed) = (Port(), Log<Bool>(), Log<Bool>())
        port.serve { connection in
            arrived.append(connection.readRequest())
            closed.append(!connection.readRequest())
        }
        let request = post(port.url())
        let task = Task { [driver] in try await driver!.data(for: request) }
        _ = try await arrived.first()
        let stop = try await cancel(task)
        XCTAssertTrue(stop.mayHaveRun)
        let wasClosed = try await closed.first()
        XCTAssertTrue(wasClosed)
    }

    func testACancelledTaskSendsNothing() async throws {
        let request = try await post(mock.script([:]))
        let task = Task { [driver] in
            try? await Task.sleep(for: .seconds(3600))
            return try await driver!.data(for: request)
        }
        let stop = try await cancel(task)
        XCTAssertEqual(stop.attempts, 0)
        try await expectArrivals(0)
    }

    func testCancellingAtAnyMomentEndsEveryCall() async throws {
        let (request, driver) = (try await post(mock.script([:])), driver!)
        for round in 0..<300 {
            let task = Task { try await driver.data(for: request) }
            try await Task.sleep(for: .microseconds(round * 10))
            task.cancel()
            if case .failure(let error) = await task.result { XCTAssertTrue(error is CancellationError, "\(error)") }
        }
    }

    func testAShorterTimeoutOnTheSessionDoesNotCutASlowReply() async throws {
        let configuration = URLSessionConfiguration.ephemeral
        configuration.timeoutIntervalForRequest = 1
        let session = URLSession(configuration: configuration)
        var request = try await post(mock.script(["delay_ms": 2500, "body": "slow"]))
        let (first, _) = try await Driver(session: session).data(for: request)
        request.timeoutInterval = 1
        let forever = CallOptions(attemptTimeout: .seconds(Int64.max))
        let (second, _) = try await Driver(session: session).data(for: request, options: forever)
        XCTAssertEqual([first, second], [Data("slow".utf8), Data("slow".utf8)])
        try await expectArrivals(2)
    }

    func testAPostThatTimesOutIsNotSentAgain() async throws {
        let url = try await mock.script(["delay_ms": 3_600_000])
        let end = try await stopped(post(url), CallOptions(attemptTimeout: .milliseconds(300)))
        XCTAssertEqual(end.stop.failure, .timedOut)
        XCTAssertEqual(end.stop.attempts, 1)
        XCTAssertEqual((end.underlying as? URLError)?.code, .timedOut)
        XCTAssertEqual(events.all, [.stop(end.stop)])
    }

    func testSlowCallsDoNotQueueInTheDefaultSession() async throws {
        let request = try await post(mock.script(["delay_ms": 3_600_000]))
        let tasks = (0..<20).map { _ in Task { [driver] in try await driver!.data(for: request) } }
        for _ in 0..<600 {
            if try await mock.arrivals().count == 20 { break }
            try await Task.sleep(for: .milliseconds(50))
        }
        try await expectArrivals(20)
        for task in tasks { _ = try await cancel(task) }
    }

    /// Returns the stop that the hook heard of.
    private func cancel(_ task: Task<(Data, HTTPURLResponse), any Error>) async throws -> Stop {
        let results = Log<Bool>()
        task.cancel()
        Task {
            if case .failure(let error) = await task.result { results.append(error is CancellationError) }
        }
        let threwCancellation = try await results.first()
        XCTAssertTrue(threwCancellation)
        let stop: Stop? = if case .stop(let stop) = events.all.last { stop } else { nil }
        XCTAssertEqual(stop?.reason, .cancelled)
        return try XCTUnwrap(stop)
    }
}
