import Foundation
import Redial
import XCTest

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// What is sent again, and what is not.
final class ResendTests: DriverCase {
    func testAPostWhoseWarmConnectionDiesArrivesOnce() async throws {
        let url = try await mock.script([:])
        for (request, body) in [(post(url), "{}"), (post(url, body: nil), ""), (streamed(url), "{}")] {
            _ = try await mock.script([:], ["drop": true], [:])
            _ = try await driver.data(for: post(url))
            let stop = try await stopped(request).stop
            XCTAssertEqual(stop.reason, .outcomeUnknown)
            XCTAssertTrue(stop.mayHaveRun)

            let arrivals = try await mock.arrivals()
            XCTAssertEqual(arrivals.map(\.body), ["{}", body])
            XCTAssertEqual(Set(arrivals.map(\.connection)).count, 1, "the connection was not warm")
        }
    }

    func testAPostWhoseServerDiesIsNotTakenForRefused() async throws {
        let port = Port()
        port.serve { connection in
            if connection.readRequest() { connection.answerOK() }
            _ = connection.availableData
            port.close()
        }
        _ = try await driver.data(for: post(port.url()))
        let stop = try await stopped(post(port.url(), body: nil)).stop
        XCTAssertEqual(stop.reason, .outcomeUnknown)
        XCTAssertEqual(stop.attempts, 1)
    }

    func testAPostWithNoBodyLooksLikeOne() async throws {
        _ = try await driver.data(for: post(mock.script([:]), body: nil))
        let arrival = try await mock.arrivals().first
        XCTAssertEqual(["content-length", "transfer-encoding", "content-type"].map { arrival?.header($0) }, ["0", nil, nil])
    }

    func testAnIdempotentRequestIsSentAgainWhole() async throws {
        var request = try await post(mock.script(["drop": true], [:]))
        request.setValue("k", forHTTPHeaderField: "Idempotency-Key")
        _ = try await driver.data(for: request)
        let arrivals = try await mock.arrivals()
        XCTAssertEqual(arrivals.map { [$0.body, $0.header("idempotency-key")] }, [["{}", "k"], ["{}", "k"]])

        let url = try await mock.script(["status": 500])
        _ = try await stopped(URLRequest(url: url))
        try await expectArrivals(3)
        _ = try await stopped(URLRequest(url: url), CallOptions(idempotent: false))
        try await expectArrivals(4)
    }

    func testARefusedConnectionIsRetried() async throws {
        let (port, arrivals) = (Port(), Log<Bool>())
        for request in [post(port.url()), post(port.url(), body: nil)] {
            let refused = try await stopped(request)
            XCTAssertEqual(refused.stop.attempts, 3)
            XCTAssertFalse(refused.stop.mayHaveRun)
            XCTAssertEqual((refused.underlying as? URLError)?.code, .cannotConnectToHost)
        }

        driver.onEvent = { @Sendable _ in
            port.serve { connection in
                arrivals.append(connection.readRequest())
                connection.answerOK()
            }
        }
        _ = try await driver.data(for: post(port.url()))
        XCTAssertEqual(arrivals.all, [true])
        XCTAssertEqual(driver.retrier.usage().sends, 8)
    }

    func testAStalledHandshakeWasNotSent() async throws {
        let port = Port()
        port.open()
        let stop = try await stopped(post(port.url(scheme: "https")), CallOptions(maxAttempts: 1)).stop
        XCTAssertEqual(stop.failure, .notSent)
        port.close()
    }

    func testARefusedCertificateOrABadURLIsNotRetried() async throws {
        let server = try SelfSignedServer()
        defer { withExtendedLifetime(server) {} }
        var nowhere = post(server.url)
        nowhere.url = nil
        var getWithBody = post(mock.url)
        getWithBody.httpMethod = "GET"
        let unsendable = ["file:///nothing", "http:/nothing", "nothing"].map { post(URL(string: $0)!) }
        for request in [post(server.url), URLRequest(url: server.url), nowhere, getWithBody] + unsendable {
            let end = try await stopped(request)
            XCTAssertEqual(end.stop.reason, .rejected, "\(end.underlying as Any)")
            XCTAssertEqual(end.stop.attempts, 1)
        }
    }

    func testATagged504IsNotRetried() async throws {
        let end = try await stopped(post(mock.script(["status": 504, "body": #"{"_tag":"FetchCaptureTimeout"}"#])))
        XCTAssertEqual(end.stop.reason, .outcomeUnknown)
        XCTAssertEqual(end.apiError?.kind, .fetchCaptureTimeout(url: nil, timeout: nil))
        try await expectArrivals(1)
    }

    func testAStreamIsSentOnce() async throws {
        let end = try await stopped(streamed(mock.script(["status": 408], [:])))
        XCTAssertEqual(end.response?.statusCode, 408)
        let arrivals = try await mock.arrivals()
        XCTAssertEqual(arrivals.map(\.body), ["{}"])
    }

    func testAPostThatIsRedirectedToAClosedPortArrivesOnce() async throws {
        let port = Port()
        let url = try await mock.script(["status": 303, "headers": [["Location", "\(port.url())"]], "body": "see"])
        let (body, response) = try await driver.data(for: post(url))
        XCTAssertEqual(response.statusCode, 303)
        XCTAssertEqual(body, Data("see".utf8))
        try await expectArrivals(1)
    }

    func testTheKeyFollowsNoRedirectOnAnySession() async throws {
        let other = try Mock()
        let elsewhere = try await other.script([:])
        for driver in [driver!, Driver(session: .shared)] {
            for status in [301, 302, 303, 307, 308] {
                let url = try await mock.script(["status": status, "headers": [["Location", "\(elsewhere)"]]])
                let (_, response) = try await driver.data(for: post(url))
                XCTAssertEqual(response.statusCode, status)
            }
        }
        let followed = try await other.arrivals()
        XCTAssertEqual(followed.count, 0)
    }

    func testA401ThatAsksForAPasswordIsAResponse() async throws {
        let challenge = ["WWW-Authenticate", #"Basic realm="r""#]
        let url = try await mock.script(["status": 401, "headers": [challenge], "body": "no"])
        let end = try await stopped(post(url))
        XCTAssertEqual(end.body, Data("no".utf8))
        XCTAssertNil(end.underlying)
        try await expectArrivals(1)
    }
}
