import Foundation
import Redial
import XCTest

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// What the driver's tests share: a mock, and a driver with short waits whose events are kept.
class DriverCase: XCTestCase {
    var mock: Mock!
    var driver: Driver!
    let events = Log<Event>()

    override func setUpWithError() throws {
        mock = try Mock()
        let policy = try Policy(json: #"{"backoff": {"initial_ms": 1}, "max_wait_ms": 86400000, "rate_limit": null}"#)
        driver = Driver(retrier: Retrier(policy: policy)) { [events] in events.append($0) }
    }

    override func tearDown() { mock = nil }

    func post(_ url: URL, body: String? = "{}") -> URLRequest {
        var request = URLRequest(url: url)
        (request.httpMethod, request.httpBody) = ("POST", body.map { Data($0.utf8) })
        request.setValue("test-key", forHTTPHeaderField: "x-expand-api-key")
        return request
    }

    func streamed(_ url: URL) -> URLRequest {
        var request = post(url, body: nil)
        request.httpBodyStream = InputStream(data: Data("{}".utf8))
        return request
    }

    func stopped(_ request: URLRequest, _ options: CallOptions = CallOptions(), line: UInt = #line) async throws -> Stopped {
        do {
            let (_, response) = try await driver.data(for: request, options: options)
            return try XCTUnwrap(nil, "the call was done, with status \(response.statusCode)", line: line)
        } catch let stopped as Stopped {
            return stopped
        }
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

    /// Waits for the first entry, far longer than it should take.
    func first() async throws -> Entry {
        for _ in 0..<6000 where all.isEmpty { try await Task.sleep(for: .milliseconds(10)) }
        return try XCTUnwrap(all.first)
    }
}
