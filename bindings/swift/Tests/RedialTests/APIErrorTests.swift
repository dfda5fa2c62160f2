import Foundation
import Redial
import XCTest

final class APIErrorTests: XCTestCase {
    private func read(_ status: Int, _ body: String) -> APIError { APIError(status: status, body: Data(body.utf8)) }

    func testEveryTagHasAKindWithItsFields() throws {
        var body: [String: Any] = [
            "message": "m", "unsupportedFields": ["a"], "reason": "r", "description": "d", "organizationId": "o",
            "blockedUntil": "bu", "url": "u", "blockedType": "bt", "snapshotId": "s", "statusCode": 410,
            "existingRunId": "e", "id": "i", "status": "st", "limitKind": "k", "limitBytes": 1, "measuredBytes": 2,
            "detail": "de", "maxConcurrency": 5, "failureType": "f", "requestId": "q", "dispatchOutcome": "do",
            "timeoutMs": 150_000,
        ]
        let kinds: [String: APIError.Kind] = [
            "HttpApiDecodeError": .httpAPIDecodeError(message: "m", issues: []),
            "BadRequest": .badRequest(message: "m"),
            "BatchedIncludeUnsupported": .batchedIncludeUnsupported(unsupportedFields: ["a"]),
            "AuthFailed": .authFailed(reason: .init(rawValue: "r"), description: "d"),
            "AccessBlocked": .accessBlocked(organizationID: "o", blockedUntil: "bu"),
            "FetchBlocked": .fetchBlocked(url: "u", blockedType: "bt"),
            "SnapshotNotFound": .snapshotNotFound(snapshotID: "s"),
            "FetchOriginHttpError": .fetchOriginHTTPError(url: "u", statusCode: 410),
            "BatchedIdempotencyConflict": .batchedIdempotencyConflict(existingRunID: "e", reason: "r"),
            "BatchedCancellationConflict": .batchedCancellationConflict(id: "i", status: "st"),
            "PayloadTooLarge": .payloadTooLarge,
            "FetchPageTooLarge": .fetchPageTooLarge(url: "u", limitKind: "k", limitBytes: 1, measuredBytes: 2),
            "FetchUnsupportedContentType": .fetchUnsupportedContentType,
            "FetchVideoUnavailable": .fetchVideoUnavailable,
            "TooManyRequests": .tooManyRequests(detail: "de"),
            "FetchConcurrencyLimitExceeded": .fetchConcurrencyLimitExceeded(maxConcurrency: 5),
            "InternalError": .internalError,
            "FetchNavigationFailed": .fetchNavigationFailed(url: "u", failureType: "f"),
            "FetchCaptureFailed": .fetchCaptureFailed(url: "u", failureType: "f"),
            "ServiceUnavailable": .serviceUnavailable(message: "m", requestID: "q", dispatchOutcome: "do"),
            "FetchDocumentProcessingUnavailable": .fetchDocumentProcessingUnavailable,
            "FetchCaptureTimeout": .fetchCaptureTimeout(url: "u", timeout: .seconds(150)),
            "FetchCapacityTimeout": .fetchCapacityTimeout(url: "u", timeout: .seconds(150)),
        ]
        for (tag, kind) in kinds {
            body["_tag"] = tag
            XCTAssertEqual(APIError(status: 400, body: try json(body)).kind, kind, tag)
            XCTAssertEqual(kind.description.lowercased(), tag.lowercased())
        }
        XCTAssertEqual(read(429, #"{"detail": "d"}"#).kind, .tooManyRequests(detail: "d"))
    }

    func testA400ListsItsIssues() {
        let issues = #"[{"_tag": "Missing", "path": ["a", 0, {"k": 1}], "message": "is missing"}, null, {"message": 7}]"#
        let error = read(400, #"{"_tag": "HttpApiDecodeError", "issues": \#(issues)}"#)
        guard case .httpAPIDecodeError(nil, let issues) = error.kind else { return XCTFail("\(error.kind)") }
        XCTAssertEqual(issues.map(\.description), ["a.0.?: is missing", "is invalid", "is invalid"])
        XCTAssertEqual(issues.first?.path, [.key("a"), .index(0), .other])
        XCTAssertEqual(issues.first?.tag, "Missing")
    }

    func testA401HasItsReasonAndANestedDescription() {
        let reasons: [String: APIError.AuthReason] = [
            "InvalidApiKey": .invalidAPIKey, "InvalidToken": .invalidToken, "InvalidSession": .invalidSession,
            "InvalidTenant": .invalidTenant,
        ]
        for (name, reason) in reasons {
            let error = read(401, #"{"_tag": "AuthFailed", "reason": "\#(name)", "description": {"message": "d"}}"#)
            XCTAssertEqual(error.kind, .authFailed(reason: reason, description: "d"))
        }
    }

    func testAnyErrorMayCarryAdviceAndOtherFields() {
        let error = read(402, #"{"retryable": true, "retryAfterSeconds": 1.5, "credits": [3]}"#)
        XCTAssertEqual(error.retryable, true)
        XCTAssertEqual(error.retryAfter, .milliseconds(1500))
        XCTAssertEqual(error.field("credits"), [3])
        for senseless in ["-1", "1e300", #""soon""#] {
            let error = read(402, #"{"retryable": \#(senseless), "retryAfterSeconds": \#(senseless)}"#)
            XCTAssertNil(error.retryable)
            XCTAssertNil(error.retryAfter)
        }
    }

    func testAnUnknownOrUnreadableBodyKeepsItsStatusTagAndText() {
        let deep = String(repeating: "[", count: 60_000)
        let tags = [
            #"{"_tag":"BrandNew","x":1}"#: "BrandNew", #"{"_tag":"BrandNew","x":"cut sh"#: "BrandNew",
            #"{"_tag":"a\u0000b"}"#: "a\0b", #"{"_tag":"Deep","x":\#(deep)"#: "Deep", #"{"_tag":7}"#: nil,
            "<h1>Bad Gateway</h1>": nil, "": nil,
        ]
        for (body, tag) in tags {
            let error = read(502, body)
            XCTAssertEqual([String(error.status), error.tag, error.text], ["502", tag, body])
            XCTAssertEqual(error.kind, .other)
        }
        XCTAssertEqual(read(.max, String(repeating: "x", count: 1 << 20)).text.count, 65_536)
    }

    func testABodyThatBreaksOffKeepsTheFieldsBeforeTheBreak() {
        let error = read(504, #"{"_tag":"FetchCaptureTimeout","\u0001\u0000":1,"url":"u","timeoutMs":15"#)
        XCTAssertEqual(error.kind, .fetchCaptureTimeout(url: "u", timeout: nil))
        XCTAssertEqual(error.field("url"), "u")
    }

    func testOneChangedFieldLosesNoOther() {
        for url in ["null", "7", "[]", #"{"href":"u"}"#] {
            let error = read(504, "\u{FEFF}\r\n" + #"{"url":\#(url),"_tag":"FetchCaptureTimeout","timeoutMs":1.5e5}"#)
            XCTAssertEqual(error.kind, .fetchCaptureTimeout(url: nil, timeout: .seconds(150)), url)
        }
        for milliseconds in [#""long""#, "-1", "0.5", "1e30"] {
            let error = read(504, #"{"_tag":"FetchCaptureTimeout","timeoutMs":\#(milliseconds),"url":"u"}"#)
            XCTAssertEqual(error.kind, .fetchCaptureTimeout(url: "u", timeout: nil), milliseconds)
        }
    }

    func testOddEscapesAndNumbersLeaveTheTag() async {
        let escapes = [#"\u0000"#, #"\ud83d"#, #"\udc00"#, #"\ud83d\u0041"#, #"\uffff"#, #"\u12"#, #"\x"#, "\u{7f}", "\t"]
        let nested = (500...515).map { String(repeating: "[", count: $0) + String(repeating: "]", count: $0) }
        let values = ["1e999", "1e-999", "-0", "-", "01", "1.", "1e", String(repeating: "9", count: 400)]
        for odd in escapes.flatMap({ [#""\#($0)""#, #"{"\#($0)":1}"#] }) + nested + values {
            for tag in ["HttpApiDecodeError", "AuthFailed"] {
                let fields = #""description":\#(odd),"issues":[\#(odd),{"path":[\#(odd)]}]"#
                XCTAssertEqual(read(400, #"{"_tag":"\#(tag)",\#(fields)}"#).tag, tag)
            }
        }
    }

    func testPrintingPutsNoControlCharacterOrEchoedKeyOnATerminal() throws {
        let hostile = "\u{1b}[2J\r\n\u{7}\u{7f}\u{9b}\u{202e}\u{2028}"
        for tag in [hostile, "HttpApiDecodeError", "AuthFailed", "FetchBlocked"] {
            let body = try json([
                "_tag": tag, "message": hostile, "reason": hostile, "url": hostile, "echo": "secret",
                "issues": [["_tag": hostile, "path": [hostile], "message": hostile]],
            ])
            let stop = try XCTUnwrap(Retrier().answered(.response(status: 400, body: body)).poll(now: noon).stop)
            let error = try XCTUnwrap(APIError(stop))
            let wait = Event.wait(call: 1, attempt: 1, reason: .hint, delay: .zero, status: 400, tag: tag)
            var values: [Any] = [error, error.kind, stop, Event.stop(stop), wait, printable(error.tag ?? "")]
            if case .httpAPIDecodeError(_, let issues) = error.kind { values += [issues[0], issues[0].path[0]] }
            if case .authFailed(let reason?, _) = error.kind { values.append(reason) }

            let printed = values.map(everyPrinting).joined()
            XCTAssertTrue(printed.contains(#"\u{1b}[2J"#))
            XCTAssertTrue(printed.utf8.allSatisfy { $0 >= 0x20 && $0 < 0x7f }, printed.debugDescription)
            XCTAssertFalse(printed.contains("secret"))
        }
    }

    func testAStopGivesTheErrorOfItsLastAttemptOnly() throws {
        let (call, later) = (try Retrier().answered(.response(status: 529)), noon + .seconds(60))
        _ = call.poll(now: later)
        try call.handle(.failure(.timedOut), attempt: 2, now: later)
        let stop = try XCTUnwrap(call.poll(now: later).stop)
        XCTAssertEqual(stop.status, 529)
        XCTAssertNil(APIError(stop))
    }
}
