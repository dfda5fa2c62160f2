import Foundation
import Redial
import XCTest

/// The driver around a client of the caller's.
final class ClosureTests: DriverCase {
    func testURLErrorsAreSorted() {
        let sorted: [URLError.Code: Failure] = [
            .cannotConnectToHost: .notSent, .cannotFindHost: .notSent, .serverCertificateUntrusted: .permanent,
            .badURL: .permanent, .timedOut: .timedOut, .networkConnectionLost: .interrupted,
            .notConnectedToInternet: .interrupted, .unknown: .interrupted,
        ]
        for (code, failure) in sorted { XCTAssertEqual(Failure(sorting: URLError(code)), failure, "\(code)") }
        XCTAssertEqual(Failure(sorting: CancellationError()), .interrupted)
    }

    func testARefusedPostIsRetriedOnlyOnTheCallersWord() async throws {
        for (sendsOnce, attempts) in [(false, 1), (true, 3)] {
            let error = try await thrown {
                try await driver.run(method: "POST", url: "/", sendsOnce: sendsOnce) { () -> Driver.Answer<Void> in
                    throw URLError(.cannotConnectToHost)
                }
            }
            XCTAssertEqual((error as? Stopped)?.stop.attempts, attempts)
        }
    }

    func testARefusalFromAnotherOriginHoldsNothing() async throws {
        for (target, isPaused) in [("https://cdn.example/", false), ("https://api.example/b", true)] {
            _ = try await driver.run(method: "GET", url: "https://api.example/a", options: CallOptions(maxAttempts: 1)) {
                var answer = Driver.Answer((), status: 429, headers: ["Retry-After": "3600"])
                answer.redirectedTo = URL(string: target)
                return answer
            }
            XCTAssertEqual(driver.retrier.usage().pausedFor != nil, isPaused)
        }
    }

    func testAResponseBehindARedirectRepeatsNoPost() async throws {
        let (value, body, stop) = try await driver.run(method: "POST", url: "/") {
            Driver.Answer("head", status: 408, headers: [:], body: Data("late".utf8), wasRedirected: true)
        }
        let bytes = try await body.collect()
        XCTAssertEqual([value, String(decoding: bytes, as: UTF8.self)], ["head", "late"])
        XCTAssertEqual(stop?.reason, .outcomeUnknown)
    }

    func testAnErrorIsSortedAsTheCallerSays() async throws {
        struct Unsendable: Error {}
        let error = try await thrown {
            try await driver.run(method: "GET", url: "/", sendsOnce: true, sorting: { _ in .permanent }) {
                () -> Driver.Answer<Void> in throw Unsendable()
            }
        }
        XCTAssertEqual((error as? Stopped)?.stop.reason, .rejected)
        XCTAssertTrue((error as? Stopped)?.underlying is Unsendable)
    }

    func testAnUnreadBodyIsHeldBackAndReleasingItEndsIt() async throws {
        let (made, ended) = (Log<Bool>(), Log<Bool>())
        final class Source: Sendable {
            let ended: Log<Bool>
            init(_ ended: Log<Bool>) { self.ended = ended }
            deinit { ended.append(true) }
        }
        do {
            let (_, body, _) = try await driver.run(method: "GET", url: "/") {
                let source = Source(ended)
                let endless = AsyncStream {
                    withExtendedLifetime(source) { made.append(true) }
                    return [UInt8](repeating: 0, count: 100_000)
                }
                return Driver.Answer((), status: 200, headers: [:], body: endless)
            }
            try await eventually { made.all.count > 10 }
            try await Task.sleep(for: .milliseconds(100))
            XCTAssertEqual(made.all.count, 11)
            var read = 0
            for try await chunk in body {
                read += chunk.count
                if read >= 5_000_000 { break }
            }
        }
        _ = try await ended.first()
    }
}
