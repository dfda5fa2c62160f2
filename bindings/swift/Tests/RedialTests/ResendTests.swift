import Foundation
import Redial
import XCTest

/// What is sent again, and what is not.
final class ResendTests: DriverCase {
    func testAPostWithNoBodyLooksLikeOne() async throws {
        _ = try await driver.data(for: post(mock.script([:]), body: nil))
        let arrival = try await mock.arrivals().first
        XCTAssertEqual(["content-length", "transfer-encoding", "content-type"].map { arrival?.header($0) }, ["0", nil, nil])
    }

    func testAStalledHandshakeWasNotSent() async throws {
        let port = Port()
        port.open()
        let stop = try await stopped(post(port.url(scheme: "https")), CallOptions(maxAttempts: 1)).stop
        XCTAssertEqual(stop.failure, .notSent)
        port.close()
    }

    func testABadRequestIsNotRetried() async throws {
        var nowhere = post(mock.url)
        nowhere.url = nil
        var getWithBody = post(mock.url)
        getWithBody.httpMethod = "GET"
        let unsendable = ["file:///nothing", "http:/nothing", "nothing"].map { post(URL(string: $0)!) }
        for request in [nowhere, getWithBody] + unsendable {
            let end = try await stopped(request)
            XCTAssertEqual(end.stop.reason, .rejected, "\(end.underlying as Any)")
            XCTAssertEqual(end.stop.attempts, 1)
        }
    }

    func testAProtocolThatCountsNoBytesProvesNothing() async throws {
        try use(#""attempt_timeout_ms": 120000"#, session: Delayed.session)
        // The second is past the time that a connection is given.
        for seconds in ["0", "11"] {
            let end = try await stopped(post(mock.url.appending(path: seconds)))
            XCTAssertEqual(end.stop.reason, .outcomeUnknown)
            XCTAssertEqual((end.underlying as? URLError)?.code, .networkConnectionLost)
        }
        XCTAssertEqual(Delayed.loads.take(), ["0", "11"])
    }

    /// Foundation 6.0 on Linux has no queue, so the wire table can't show this there.
    func testTimeInTheSessionsQueueIsNoPartOfTheTimeout() async throws {
        try use(#""attempt_timeout_ms": 7000"#, session: Delayed.session)
        let (driver, first, second) = (driver!, post(mock.url.appending(path: "ok/4")), post(mock.url.appending(path: "ok/8")))
        async let ahead = driver.data(for: first)
        _ = try await Delayed.loads.first()
        _ = try await (driver.data(for: second), ahead)
        XCTAssertEqual(Delayed.loads.take(), ["4", "8"])
    }

    func testNothingOfASessionReachesAnotherOrigin() async throws {
        let other = try Mock()
        let elsewhere = try await other.script(["status": 401, "headers": [["WWW-Authenticate", #"Basic realm="r""#]]])
        let configuration = URLSessionConfiguration.ephemeral
        configuration.httpAdditionalHeaders = ["x-api-key": "secret", "User-Agent": "sdk"]
        let space = URLProtectionSpace(
            host: "127.0.0.1", port: elsewhere.port!, protocol: "http", realm: "r",
            authenticationMethod: NSURLAuthenticationMethodHTTPBasic)
        let password = URLCredential(user: "u", password: "secret", persistence: .forSession)
        configuration.urlCredentialStorage?.setDefaultCredential(password, for: space)
        try use(#""max_attempts": 1"#, session: URLSession(configuration: configuration))

        // A cookie is for a host, whatever the port.
        let url = try await mock.script(
            ["headers": [["Set-Cookie", "id=secret; Path=/"]]], ["status": 302, "headers": [["Location", "\(elsewhere)"]]])
        _ = try await driver.data(for: URLRequest(url: url))
        _ = try await stopped(URLRequest(url: url))

        let names = ["x-api-key", "cookie", "authorization", "user-agent"]
        let (own, others) = try await (mock.arrivals(), other.arrivals())
        XCTAssertEqual(names.map { own.last?.header($0) }, ["secret", "id=secret", nil, "sdk"])
        XCTAssertEqual(others.map { names.map($0.header) }, [[nil, nil, nil, "sdk"]])
    }
}

/// Takes a request, and loses the connection after as many seconds as its path says. Under `ok` it answers instead.
private final class Delayed: URLProtocol {
    static var session: URLSession {
        let configuration = URLSessionConfiguration.ephemeral
        configuration.protocolClasses?.insert(Delayed.self, at: 0)
        configuration.httpMaximumConnectionsPerHost = 1
        return URLSession(configuration: configuration)
    }

    static let loads = Log<String>()

    override class func canInit(with _: URLRequest) -> Bool { true }
    override class func canonicalRequest(for request: URLRequest) -> URLRequest { request }
    override func stopLoading() {}

    override func startLoading() {
        let seconds = request.url!.lastPathComponent
        Self.loads.append(seconds)
        nonisolated(unsafe) let load = self
        DispatchQueue.global().asyncAfter(deadline: .now() + Double(seconds)!) {
            guard let url = load.request.url, url.path.hasPrefix("/ok") else {
                return load.client!.urlProtocol(load, didFailWithError: URLError(.networkConnectionLost))
            }
            let head = HTTPURLResponse(url: url, statusCode: 200, httpVersion: nil, headerFields: nil)!
            load.client?.urlProtocol(load, didReceive: head, cacheStoragePolicy: .notAllowed)
            load.client?.urlProtocolDidFinishLoading(load)
        }
    }
}
