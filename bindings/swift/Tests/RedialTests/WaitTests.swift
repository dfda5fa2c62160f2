import Foundation
import Redial
import XCTest

/// Waits, timeouts and cancellation.
final class WaitTests: DriverCase {
    func testEventsTellACallsStory() async throws {
        let busy: [String: Any] = ["status": 429, "headers": [["Retry-After", "1"]], "body": #"{"_tag":"Busy"}"#]
        let request = try await post(mock.script(busy, [:], ["status": 400]))
        _ = try await driver.data(for: request)
        let story = events.take()
        let id = try XCTUnwrap(story.first?.callID)
        XCTAssertEqual(
            story.map { $0.description.replacing(/\d+ ms/, with: "N ms") },
            [
                "attempt 1 is sent", "attempt 2 waits N ms (hint) after 429 Busy",
                "attempt 2 is sent", "done with 200 on attempt 2",
            ].map { "call \(id): \($0)" })

        let stop = try await stopped(request).stop
        XCTAssertEqual(events.all, [.send(call: stop.callID, attempt: 1), .stop(stop)])
        XCTAssertNotEqual(stop.callID, id)
    }

    func testCancellingEndsAWait() async throws {
        let request = try await post(mock.script(["status": 529, "headers": [["Retry-After", "3600"]]]))
        let task = Task { [driver] in try await driver!.data(for: request) }
        _ = try await events.first { $0.waitReason != nil }
        let stop = try await cancel(task)
        XCTAssertFalse(stop.mayHaveRun)
        try await expectArrivals(1)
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
        let redirect: [String: Any] = ["status": 307, "headers": [["Location", "\(mock.url)/run/test"]]]
        let (request, driver) = (try await post(mock.script(redirect)), driver!)
        for round in 0..<300 {
            let task = Task { try await driver.data(for: request) }
            try await Task.sleep(for: .microseconds(round * 10))
            task.cancel()
            if case .failure(let error) = await task.result {
                XCTAssertTrue(error is CancellationError || (error as? Stopped)?.stop.status == 307, "\(error)")
            }
        }
    }

    func testARequestsOwnTimeoutReplacesThePolicys() async throws {
        try use(#""attempt_timeout_ms": 50, "body_idle_ms": 50"#)
        var request = try await post(mock.script(["delay_ms": 300, "body": "ab", "drip": ["bytes": 1, "every_ms": 300]]))
        request.timeoutInterval = .infinity
        _ = try await driver.data(for: request)

        try use(#""attempt_timeout_ms": 3600000, "body_idle_ms": 3600000"#)
        for stall in [["delay_ms": 3_600_000], ["pad_to": 2, "stall_after": 1]] {
            request = try await post(mock.script(stall))
            request.timeoutInterval = 0.5
            let stop = try await stopped(request).stop
            XCTAssertEqual(stop.failure, .timedOut)
        }
    }

    func testSlowCallsDoNotQueueInTheDefaultSession() async throws {
        let request = try await post(mock.script(["delay_ms": 3_600_000]))
        let tasks = (0..<20).map { _ in Task { [driver] in try await driver!.data(for: request) } }
        try await eventually { try await mock.arrivals().count == 20 }
        for task in tasks { _ = try await cancel(task) }
    }

    /// Returns the stop that the hook was told of.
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
