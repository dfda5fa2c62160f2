// Servers on loopback, for the driver's tests.

import Foundation
import XCTest

/// The `redial-mock` command. tests/mock/src/lib.rs describes its steps.
final class Mock {
    struct Arrival: Decodable {
        let headers: [[String]]
        let body: String

        func header(_ name: String) -> String? { headers.first { $0[0] == name }?[1] }
    }

    let url: URL
    private let command: Command

    init() throws {
        command = try Command(tool("REDIAL_MOCK"))
        url = try XCTUnwrap(URL(string: command.readLine()))
    }

    /// Returns the URL that plays the steps. The last repeats.
    func script(_ steps: [String: Any]..., name: String = "test") async throws -> URL {
        var request = URLRequest(url: url.appending(path: "script/\(name)"))
        (request.httpMethod, request.httpBody) = ("PUT", try json(steps))
        let (complaint, _) = try await URLSession.shared.data(for: request)
        XCTAssertEqual(String(decoding: complaint, as: UTF8.self), "")
        return url.appending(path: "run/\(name)")
    }

    func arrivals(_ name: String = "test") async throws -> [Arrival] {
        let (list, _) = try await URLSession.shared.data(from: url.appending(path: "arrivals/\(name)"))
        return try JSONDecoder().decode([Arrival].self, from: list)
    }
}

/// A port that refuses connections until it listens, and whose requests a test answers itself.
final class Port: Sendable {
    let number: UInt16
    private let socket: FileHandle

    init() {
        #if canImport(Glibc)
            let descriptor = Glibc.socket(AF_INET, Int32(SOCK_STREAM.rawValue), 0)
        #else
            let descriptor = Darwin.socket(AF_INET, SOCK_STREAM, 0)
        #endif
        var address = sockaddr_in()
        (address.sin_family, address.sin_addr.s_addr) = (sa_family_t(AF_INET), inet_addr("127.0.0.1"))
        var size = socklen_t(MemoryLayout.size(ofValue: address))
        withUnsafeMutableBytes(of: &address) {
            let address = $0.assumingMemoryBound(to: sockaddr.self).baseAddress!
            XCTAssertEqual([bind(descriptor, address, size), getsockname(descriptor, address, &size)], [0, 0])
        }
        (number, socket) = (address.sin_port.bigEndian, FileHandle(fileDescriptor: descriptor, closeOnDealloc: true))
    }

    func url(scheme: String = "http") -> URL { URL(string: "\(scheme)://127.0.0.1:\(number)/")! }

    func open() { XCTAssertEqual(listen(socket.fileDescriptor, 8), 0) }

    func close() { shutdown(socket.fileDescriptor, Int32(SHUT_RDWR)) }

    /// Opens the port, and serves one connection on a thread of its own.
    func serve(_ serve: @escaping @Sendable (FileHandle) -> Void) {
        open()
        Thread.detachNewThread { [socket] in
            serve(FileHandle(fileDescriptor: accept(socket.fileDescriptor, nil, nil), closeOnDealloc: true))
        }
    }
}

extension FileHandle {
    /// Reads a request whose body is `{}`. False if the connection ends first.
    func readRequest() -> Bool {
        var request = Data()
        while request.suffix(6) != Data("\r\n\r\n{}".utf8) {
            guard let byte = try? read(upToCount: 1)?.first else { return false }
            request.append(byte)
        }
        return true
    }
}
