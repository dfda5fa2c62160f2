import Foundation
import Redial
import XCTest

/// What the driver's tests share: a mock, and a driver with short waits whose events are kept.
class DriverCase: XCTestCase {
    var mock: Mock!
    var driver: Driver!
    let events = Log<Event>()

    override func setUpWithError() throws {
        mock = try Mock()
        let policy = try Policy(json: #"{"backoff": {"initial_ms": 1}, "max_wait_ms": 86400000, "rate_limit": null, "rules": [{"status": 408, "action": "retry"}]}"#)
        driver = Driver(retrier: Retrier(policy: policy)) { [events] in events.append($0) }
    }

    override func tearDown() { mock = nil }

    func post(_ url: URL, body: String? = "{}") -> URLRequest {
        var request = URLRequest(url: url)
        (request.httpMethod, request.httpBody) = ("POST", body.map { Data($0.utf8) })
        request.setValue("test-key", forHTTPHeaderField: "x-expand-api-key")
        return request
    }

    /// Gives the driver a policy over `http`, such as `"max_in_flight": 1`.
    func use(_ settings: String, session: URLSession? = nil) throws {
        driver = Driver(retrier: Retrier(policy: try policy(settings)), session: session) { [events] in events.append($0) }
    }

    func policy(_ settings: String) throws -> Policy {
        try Policy(json: #"{"extends": "http", "backoff": {"initial_ms": 1}, "max_wait_ms": 86400000, \#(settings)}"#)
    }

    func stopped(_ request: URLRequest, _ options: CallOptions = CallOptions(), line: UInt = #line) async throws -> Stopped {
        let error = try await thrown(line: line) { try await driver.data(for: request, options: options) }
        return try XCTUnwrap(error as? Stopped, "\(error)", line: line)
    }

    func expectArrivals(_ expected: Int, file: StaticString = #filePath, line: UInt = #line) async throws {
        let count = try await mock.arrivals().count
        XCTAssertEqual(count, expected, "arrivals", file: file, line: line)
    }
}

final class Log<Entry: Sendable>: @unchecked Sendable {
    private let lock = NSLock()
    private var entries: [Entry] = []

    var all: [Entry] { lock.withLock { entries } }

    func append(_ entry: Entry) { lock.withLock { entries.append(entry) } }

    func take() -> [Entry] {
        lock.withLock {
            defer { entries = [] }
            return entries
        }
    }

    /// Waits for the first entry that fits, far longer than it should take.
    func first(where fits: (Entry) -> Bool = { _ in true }) async throws -> Entry {
        try await eventually { all.contains(where: fits) }
        return try XCTUnwrap(all.first(where: fits))
    }
}

func eventually(file: StaticString = #filePath, line: UInt = #line, _ holds: () async throws -> Bool) async throws {
    for _ in 0..<6000 {
        if try await holds() { return }
        try await Task.sleep(for: .milliseconds(10))
    }
    XCTFail("it never came true", file: file, line: line)
}

func thrown<Value>(
    file: StaticString = #filePath, line: UInt = #line, by work: () async throws -> Value
) async throws -> any Error {
    let value: Value
    do { value = try await work() } catch { return error }
    return try XCTUnwrap(nil, "it gave \(value)", file: file, line: line)
}

extension Event {
    var waitReason: WaitReason? {
        if case .wait(_, _, let reason, _, _, _) = self { reason } else { nil }
    }
}
