import Foundation
@testable import Redial
import XCTest

/// Plays the table in tests/wire, whose README has the protocol. The mock gives the orders, and judges.
final class WireTests: XCTestCase {
    func testWholeBodies() async throws { try await play(.data) }
    func testStreamedBodies() async throws { try await play(.stream) }
    func testAClosure() async throws { try await play(.closure) }

    private func play(_ way: Way) async throws {
        let mock = try Mock()
        let table = mock.url.appending(path: "wire/swift-\(way)")
        let names = try await ask(table).split(separator: "\n").map(String.init)
        XCTAssertFalse(names.isEmpty)
        await inParallel(names, atOnce: 8) { name in
            do {
                try await way.obey(ask(table.appending(path: name), posting: Data()))
            } catch {
                XCTFail("\(name): \(error)")
            }
        }
        withExtendedLifetime(mock) {}
    }
}

private struct Complaint: Error, CustomStringConvertible { let description: String }

private let bare: URLSession = {
    let configuration = URLSessionConfiguration.ephemeral
    configuration.httpMaximumConnectionsPerHost = 64
    return URLSession(configuration: configuration)
}()

@discardableResult
private func ask(_ url: URL, posting body: Data? = nil) async throws -> String {
    var request = URLRequest(url: url)
    if let body { (request.httpMethod, request.httpBody) = ("POST", body) }
    let (reply, response) = try await bare.data(for: request)
    let text = String(decoding: reply, as: UTF8.self)
    guard let status = (response as? HTTPURLResponse)?.statusCode, status < 300 else { throw Complaint(description: text) }
    return text
}

private func inParallel<Item: Sendable>(
    _ items: [Item], atOnce: Int, _ work: @escaping @Sendable (Item) async -> Void
) async {
    await withTaskGroup(of: Void.self) { group in
        for (index, item) in items.enumerated() {
            if index >= atOnce { await group.next() }
            group.addTask { await work(item) }
        }
    }
}

private struct Order {
    var request = URLRequest(url: URL(string: "/")!)
    var body: String?
    var isStream = false
    var options = CallOptions()
    var (copies, atOnce) = (1, 1)
    var readAfter = Duration.zero
    var cancelWhen: URL?
}

private struct Report {
    var stop: Stop?
    var status = 0
    var shouldRetry: String?
    var body = Data()
    var readError: (any Error)?
    var wasCancelled = false

    mutating func take(_ response: HTTPURLResponse?) {
        (status, shouldRetry) = (response?.statusCode ?? 0, response?.value(forHTTPHeaderField: "x-should-retry"))
    }

    mutating func read(_ chunks: Driver.Body, after delay: Duration) async {
        do {
            try await Task.sleep(for: delay)
            for try await chunk in chunks { body += chunk }
        } catch {
            readError = error
        }
    }

    var query: [URLQueryItem] {
        let fields: [String: (any CustomStringConvertible)?] = [
            "end": wasCancelled ? "cancelled" : stop?.reason.description ?? "done", "status": status,
            "read": readError.map { Failure(sorting: $0) == .timedOut ? "timed_out" : "broken" } ?? "whole",
            "should_retry": shouldRetry, "attempts": stop?.attempts, "may_have_run": stop?.mayHaveRun,
            "failure": stop?.failure, "tag": stop?.tag,
        ]
        return fields.map { URLQueryItem(name: $0, value: $1?.description ?? "") }
    }
}

private enum Way {
    case data, stream, closure

    func obey(_ orders: String) async throws {
        let configuration = URLSessionConfiguration.ephemeral
        (configuration.urlCache, configuration.httpMaximumConnectionsPerHost) = (nil, 1024)
        configuration.httpAdditionalHeaders = [:]
        var (retrier, order, driver, follows) = (Retrier(), Order(), Driver?.none, true)
        for line in orders.split(separator: "\n") {
            let word = line.prefix { $0 != " " }
            let value = String(line.dropFirst(word.count + 1))
            let name = String(value.prefix { $0 != ":" })
            let (field, number) = (String(value.dropFirst(name.count + 2)), Int(value) ?? 0)
            switch word {
            case "policy": retrier = Retrier(policy: try Policy(json: value))
            case "client_header": configuration.httpAdditionalHeaders?[name] = field
            case "follow_none": follows = false
            case "user_agent": configuration.httpAdditionalHeaders?["User-Agent"] = value
            case "client_timeout_ms": configuration.timeoutIntervalForRequest = Double(number) / 1000
            case "cookie_jar": XCTAssertNotNil(configuration.httpCookieStorage)
            case "max_connections": configuration.httpMaximumConnectionsPerHost = number
            case "method": order.request.httpMethod = value
            case "url": order.request.url = URL(string: value)
            case "header": order.request.addValue(field, forHTTPHeaderField: name)
            case "body", "stream": (order.body, order.isStream) = (value, word == "stream")
            case "repeat_body": order.body = order.body.map { String(repeating: $0, count: number) }
            case "idempotent": order.options.idempotent = Bool(value)
            case "max_attempts": order.options.maxAttempts = number
            case "attempt_timeout_ms": order.options.attemptTimeout = .milliseconds(number)
            case "deadline_ms": order.options.deadline = .milliseconds(number)
            case "copies": order.copies = number
            case "at_once": order.atOnce = number
            case "read_after_ms": order.readAfter = .milliseconds(number)
            case "cancel_when": order.cancelWhen = URL(string: value)
            case "send":
                order.options.followsRedirects = follows
                driver = driver ?? Driver(retrier: retrier, session: URLSession(configuration: configuration))
                await inParallel(Array(0..<order.copies), atOnce: order.atOnce) { [order, driver] _ in
                    do { try await send(order, on: driver!, reportingTo: URL(string: value)!) } catch { XCTFail("\(error)") }
                }
                order = Order()
            case "verdict": try await ask(URL(string: value)!)
            default: throw Complaint(description: "unknown order: \(line)")
            }
        }
    }

    private func send(_ order: Order, on driver: Driver, reportingTo judge: URL) async throws {
        let task = Task { try await call(order, on: driver) }
        if let url = order.cancelWhen {
            try await ask(url)
            task.cancel()
        }
        var report = Report()
        do {
            report = try await task.value
        } catch let stopped as Stopped {
            report = Report(stop: stopped.stop, body: stopped.body, readError: stopped.underlying)
            report.take(stopped.response)
        } catch is CancellationError {
            report.wasCancelled = true
        }
        try await ask(judge.appending(queryItems: report.query), posting: report.body)
    }

    private func call(_ order: Order, on driver: Driver) async throws -> Report {
        var (request, options, report) = (order.request, order.options, Report())
        let bytes = order.body.map { Data($0.utf8) }
        if order.isStream { request.httpBodyStream = bytes.map(InputStream.init) } else { request.httpBody = bytes }
        switch self {
        case .data:
            let (body, response) = try await driver.data(for: request, options: options)
            report.body = body
            report.take(response)
        case .stream:
            let (body, response) = try await driver.stream(for: request, options: options)
            report.take(response)
            await report.read(body, after: order.readAfter)
        case .closure:
            if order.isStream { options.maxAttempts = 1 }
            let (response, body, stop) = try await driver.run(
                method: request.httpMethod!, url: request.url!.absoluteString,
                headers: Headers(request.allHTTPHeaderFields ?? [:]), body: request.httpBody ?? Data(), options: options
            ) { [request] in try await Self.exchange(request, on: driver.sessions.own) }
            report.stop = stop
            report.take(response)
            if stop?.forbidsRetry == true { report.shouldRetry = "false" }
            await report.read(body, after: order.readAfter)
        }
        return report
    }

    /// Stands for another client: it streams, and has no timeout, redirect or retry of its own.
    private static func exchange(
        _ request: URLRequest, on session: Session
    ) async throws -> Driver.Answer<HTTPURLResponse> {
        let timer = AttemptTimer(Retrier().call(CallOptions(attemptTimeout: .seconds(3600))))
        if case .send(_, let timeout, _) = timer.call.poll() { timer.start(timeout) }
        switch await Transfer(request, on: session).run(timer) {
        case .error(let error, _): throw error
        case .response(let response):
            let chunks = AsyncThrowingStream { [body = response.body] in try await body.next(idle: .seconds(3600)) }
            return Driver.Answer(response.value, status: response.status, headers: response.headers, body: chunks)
        }
    }
}
