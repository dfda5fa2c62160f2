import Foundation
import Redial
import XCTest

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// What the caller gets.
final class BodyTests: DriverCase {
    private let verdict = #"{"_tag":"FetchNavigationFailed","url":"u"}"#

    func testTheLastErrorIsReadable() async throws {
        let last: [String: Any] = ["status": 408, "headers": [["x-expand-trace-id", "t"]], "body": "last"]
        let end = try await stopped(post(mock.script(["status": 408, "body": "earlier"], last)))
        XCTAssertEqual(end.stop.reason, .attemptsExhausted)
        XCTAssertEqual(end.body, Data("last".utf8))
        XCTAssertEqual(end.response?.value(forHTTPHeaderField: "x-expand-trace-id"), "t")
        try await expectArrivals(3)
    }

    func testALargeErrorBodyComesWhole() async throws {
        let end = try await stopped(post(mock.script(["status": 502, "body": verdict, "pad_to": 1_000_000])))
        XCTAssertEqual(end.body.count, 1_000_000)
        XCTAssertNil(end.underlying)
        XCTAssertEqual(end.apiError?.kind, .fetchNavigationFailed(url: "u", failureType: nil))
    }

    func testAnErrorBodyThatStallsOrIsCutDecidesByItsStart() async throws {
        for fault in ["stall_after", "cut_after"] {
            let url = try await mock.script(["status": 502, "body": verdict, fault: 32])
            let end = try await stopped(URLRequest(url: url), CallOptions(attemptTimeout: .seconds(3600)))
            XCTAssertEqual(end.stop.reason, .rejected)
            XCTAssertEqual(end.apiError?.tag, "FetchNavigationFailed")
            XCTAssertEqual(end.body.count, 32)
            XCTAssertNotNil(end.underlying)
        }
    }

    func testASuccessThatIsCutIsNoAnswer() async throws {
        let cut: [String: Any] = ["body": "whole", "cut_after": 2]
        let end = try await stopped(post(mock.script(cut)))
        XCTAssertEqual(end.stop.reason, .outcomeUnknown)
        try await expectArrivals(1)

        let (body, _) = try await driver.data(for: URLRequest(url: mock.script(cut, ["body": "whole"])))
        XCTAssertEqual(body, Data("whole".utf8))
    }

    func testAStopBeforeAnySendHasNoResponse() async throws {
        let end = try await stopped(post(mock.script([:])), CallOptions(deadline: .zero))
        XCTAssertEqual(end.stop.reason, .deadline)
        XCTAssertNil(end.response)
        try await expectArrivals(0)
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
