// The throughput of the driver over HTTP/1.1 on loopback, as ratios to a bare URLSession.
//
// The clients take short turns in a rotating order. Each ratio is the median over the rounds. The arguments are the
// mock's URL, which starts nginx, and any words that a row's name must hold.

import Foundation
import Redial

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

struct Load {
    let name: String
    var path = "small"
    var upload = 0
    var atOnce = 1
    /// The calls that each of those tasks makes in a turn.
    var calls = 1
}

/// Sends a request, and returns the length of the response's body.
typealias Client = @Sendable (URLRequest) async throws -> Int

@main
enum Bench {
    static let timeForARow = Duration.seconds(5)
    static let loads = [
        Load(name: "small, 1 at once", upload: 200, calls: 50),
        Load(name: "small, 1000 at once", upload: 200, atOnce: 1000),
        Load(name: "100 MB down", path: "large"),
    ]

    static func main() async throws {
        var start = URLRequest(url: URL(string: CommandLine.arguments[1] + "/nginx")!)
        start.httpMethod = "POST"
        let origin = String(decoding: try await bare.data(for: start).0, as: UTF8.self).prefix { $0 != "\n" }

        print("Throughput: higher is better.\n")
        print("| load | rounds | URLSession, calls/s | `data` / URLSession | `stream` / URLSession |\n|---|---|---|---|---|")
        for load in loads {
            for isAdvertised in [false, true] {
                let name = "\(load.name), \(isAdvertised ? "advertised" : "plain")"
                guard CommandLine.arguments.dropFirst(2).allSatisfy(name.contains) else { continue }
                let url = URL(string: "\(origin)/\(isAdvertised ? "advertised/" : "")\(load.path)")!
                let rounds = try await rounds(of: load, at: url)
                let rate = median(rounds.map { Double(load.atOnce * load.calls) / $0[0] })
                let ratios = [1, 2].map { client in String(format: "%.2f", median(rounds.map { $0[0] / $0[client] })) }
                print("| \(name) | \(rounds.count) | \(String(format: "%.1f", rate)) | \(ratios.joined(separator: " | ")) |")
            }
        }
    }

    /// The seconds that each client took in each round.
    static func rounds(of load: Load, at url: URL) async throws -> [[Double]] {
        var request = URLRequest(url: url)
        if load.upload > 0 { (request.httpMethod, request.httpBody) = ("POST", Data(repeating: 32, count: load.upload)) }
        let (clients, expected) = (clients(), try await bare.data(for: request).0.count)
        func turn(_ client: @escaping Client) async throws -> Double {
            let started = ContinuousClock.now
            try await withThrowingTaskGroup(of: Void.self) { [request] group in
                for _ in 0..<load.atOnce {
                    group.addTask {
                        for _ in 0..<load.calls {
                            let length = try await client(request)
                            precondition(length == expected)
                        }
                    }
                }
                try await group.waitForAll()
            }
            return (ContinuousClock.now - started) / .seconds(1)
        }

        for client in clients { _ = try await turn(client) }  // opens its connections
        var rounds: [[Double]] = []
        let started = ContinuousClock.now
        while rounds.count < 3 || ContinuousClock.now - started < timeForARow {
            var round = [0.0, 0, 0]
            let (first, stride) = (rounds.count, 1 + rounds.count % 2)
            for index in (0..<3).map({ (first + $0 * stride) % 3 }) { round[index] = try await turn(clients[index]) }
            rounds.append(round)
        }
        return rounds
    }

    /// With the settings of the driver's default session.
    static let bare: URLSession = {
        let configuration = URLSessionConfiguration.ephemeral
        (configuration.urlCache, configuration.httpCookieStorage, configuration.urlCredentialStorage) = (nil, nil, nil)
        configuration.httpMaximumConnectionsPerHost = 1024
        return URLSession(configuration: configuration)
    }()

    static func clients() -> [Client] {
        let driver = Driver(retrier: Retrier(policy: .http))
        return [
            { try await bare.data(for: $0).0.count },
            { try await driver.data(for: $0).0.count },
            { try await driver.stream(for: $0).0.reduce(0) { $0 + $1.count } },
        ]
    }

    static func median(_ values: [Double]) -> Double { values.sorted()[values.count / 2] }
}
