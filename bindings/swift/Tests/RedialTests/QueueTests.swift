import Foundation
import Redial
import XCTest

/// Calls that wait for each other. Each wait here is far longer than the test, unless a wake ends it.
final class QueueTests: DriverCase {
    private let hourly = #""rate_limit": {"requests": 1, "per_ms": 3600000}"#

    func testTasksLoseNoWakeAndKeepTheCap() async throws {
        try use(#""max_in_flight": 3, "attempt_timeout_ms": 3600000"#)
        let (driver, flights) = (driver!, Log<Int>())
        let tasks = (0..<2000).map { _ in
            Task {
                _ = try await driver.run(method: "GET", url: "/") {
                    flights.append(1)
                    await Task.yield()
                    flights.append(-1)
                    return Driver.Answer((), status: 200, headers: [:])
                }
            }
        }
        try await eventually { flights.all.count == 4000 }
        for task in tasks {
            if flights.all.count < 4000 { task.cancel() }
            try await task.value
        }
        var inFlight = 0
        for change in flights.all {
            inFlight += change
            XCTAssertLessThanOrEqual(inFlight, 3)
        }
        let waits = events.all.filter { $0.waitReason != nil }
        XCTAssertEqual(Set(waits.map(\.callID)).count, waits.count, "one event for each reason")
        let usage = driver.retrier.usage()
        XCTAssertEqual([usage.inFlight, usage.waiting, usage.maxInFlight], [0, 0, 3])
    }

    func testNewLimitsWakeTheQueue() async throws {
        try use(hourly)
        let (request, driver) = (try await post(mock.script([:])), driver!)
        _ = try await driver.data(for: request)
        let task = Task { try await driver.data(for: request) }
        _ = try await events.first { $0.waitReason == .rateLimit }
        driver.retrier.setLimits(from: .http)
        try await expect(bodies: ["{}", "{}"], of: [task])
    }

    func testLiftingAKeysPauseWakesItsCallsAndNoOtherKeyWaits() async throws {
        let url = try await mock.script(["status": 429, "headers": [["Retry-After", "3600"]]], [:])
        let (driver, held) = (driver!, post(url, body: "held"))
        _ = try await stopped(post(url, body: "refused"), CallOptions(maxAttempts: 1, key: "a"))
        let task = Task { try await driver.data(for: held, options: CallOptions(key: "a")) }
        _ = try await events.first { $0.waitReason == .pause }
        _ = try await driver.data(for: post(url, body: "other"), options: CallOptions(key: "b"))
        XCTAssertEqual(driver.retrier.usage().keys, 2)
        XCTAssertFalse(everyPrinting(of: CallOptions(key: "test-key")).contains("test-key"))

        driver.retrier.key("a").liftPause()
        try await expect(bodies: ["refused", "other", "held"], of: [task])
    }

    func testACallThatWillNotWaitNamesTheLimit() async throws {
        try use(hourly)
        let request = try await post(mock.script([:]))
        _ = try await driver.data(for: request)
        let stop = try await stopped(request, CallOptions(maxQueue: .zero)).stop
        XCTAssertEqual(stop.reason, .waitTooLong)
        XCTAssertEqual(stop.heldBy, .rateLimit)
    }

    func testABodyHoldsItsSlotOnlyWhileItIsRead() async throws {
        try use(#""max_in_flight": 1, "body_idle_ms": 3600000"#)
        let stall: [String: Any] = ["body": "ab", "stall_after": 0]
        let (url, driver) = (try await mock.script(stall, stall, [:]), driver!)
        let (unread, _) = try await driver.stream(for: post(url, body: "unread"))
        let (read, _) = try await driver.stream(for: post(url, body: "read"))
        let reader = Task { try await read.collect() }
        try await eventually { driver.retrier.usage().inFlight == 1 }

        let held = post(url, body: "held")
        let task = Task { try await driver.data(for: held) }
        _ = try await events.first { $0.waitReason == .concurrency }
        reader.cancel()
        try await expect(bodies: ["unread", "read", "held"], of: [task])
        withExtendedLifetime((unread, read)) { XCTAssertEqual(driver.retrier.usage().inFlight, 0) }
    }

    func testCorrectingAnEstimatedCostWakesTheNextCall() async throws {
        let limit = #"{"cost": 1000, "per_ms": 3600000}"#
        let policy = try Policy(json: #"{"extends": "openai", "max_wait_ms": 86400000, "rate_limit": \#(limit)}"#)
        let driver = Driver(retrier: Retrier(policy: policy)) { [events] in events.append($0) }
        let chat = #"{"model":"m","input":"\#(String(repeating: "word", count: 900))"}"#
        _ = try await mock.script([:], name: "v1")
        let (request, options) = (post(mock.url.appending(path: "v1/chat/completions"), body: chat), CallOptions(key: "a"))
        let (body, _) = try await driver.stream(for: request, options: options)
        let task = Task { try await driver.data(for: request, options: options) }
        _ = try await events.first { $0.waitReason == .rateLimit }

        driver.retrier.correctCost(try XCTUnwrap(body.charge), to: 10)
        try await expect(bodies: [chat, chat], at: "v1", of: [task])
    }

    private func expect(
        bodies: [String], at name: String = "test", of tasks: [Task<(Data, HTTPURLResponse), any Error>], line: UInt = #line
    ) async throws {
        try await eventually(line: line) { try await mock.arrivals(name).count >= bodies.count }
        let arrived = try await mock.arrivals(name).map(\.body)
        XCTAssertEqual(arrived, bodies, line: line)
        for task in tasks {
            if arrived != bodies { task.cancel() }
            _ = try await task.value
        }
    }
}
