import Foundation
import Redial
import XCTest

#if canImport(FoundationNetworking)
    @_exported import FoundationNetworking
#endif

let checkout = URL(fileURLWithPath: #filePath).appending(path: "../../../../..").standardized

/// 2026-03-15T12:00:00Z, where a scenario starts unless it says otherwise.
let noon = Now(monotonic: .zero, unix: .seconds(1_773_576_000))

func json(_ value: Any) throws -> Data { try JSONSerialization.data(withJSONObject: value) }

/// A path that `make test-swift` passes in.
func tool(_ variable: String) throws -> String {
    try XCTUnwrap(ProcessInfo.processInfo.environment[variable], "\(variable) is not set: run `make test-swift`")
}

/// A running command, with pipes to its standard input and output.
final class Command {
    private let process = Process()
    private let (input, output) = (Pipe(), Pipe())

    init(_ arguments: String...) throws {
        process.executableURL = URL(fileURLWithPath: "/usr/bin/env")
        process.arguments = arguments
        (process.standardInput, process.standardOutput) = (input, output)
        // A task's thread blocks every signal, and the command would inherit that.
        var (none, blocked) = (sigset_t(), sigset_t())
        pthread_sigmask(SIG_SETMASK, &none, &blocked)
        defer { pthread_sigmask(SIG_SETMASK, &blocked, nil) }
        try process.run()
    }

    /// The mock ends, with all that it has started, when its input does.
    deinit { try? input.fileHandleForWriting.close() }

    func readLine() throws -> String {
        var line = Data()
        while let byte = try output.fileHandleForReading.read(upToCount: 1)?.first, byte != UInt8(ascii: "\n") {
            line.append(byte)
        }
        return String(decoding: line, as: UTF8.self)
    }

    func readToEnd() throws -> Data { try output.fileHandleForReading.readToEnd() ?? Data() }
}

extension Step {
    var stop: Stop? {
        if case .stop(let stop) = self { stop } else { nil }
    }
}

extension Retrier {
    /// A call whose first attempt has brought `reply`.
    func answered(_ reply: Reply, _ options: CallOptions = CallOptions(), now: Now = noon) throws -> Call {
        let call = call(options, now: now)
        _ = call.poll(now: now)
        try call.handle(reply, attempt: 1, now: now)
        return call
    }
}

/// Every way in which Swift shows a value.
func everyPrinting(of value: Any) -> String {
    var dumped = ""
    dump(value, to: &dumped)
    let localized = (value as? any Error)?.localizedDescription ?? ""
    return "\(value) \(String(reflecting: value)) \([value]) \(dumped.dropLast()) \(localized)"
}
