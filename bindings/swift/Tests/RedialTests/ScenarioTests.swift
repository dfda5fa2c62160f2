import Foundation
import Redial
import XCTest

final class ScenarioTests: XCTestCase {
    func testEveryScenarioPlaysAsInRust() throws {
        let directory = checkout.appending(path: "tests/scenarios")
        let files = try FileManager.default.contentsOfDirectory(at: directory, includingPropertiesForKeys: nil)
        XCTAssertFalse(files.isEmpty)
        for file in files {
            let scenarios = lines(of: try Data(contentsOf: file))
            let replays = lines(of: try Command(tool("REDIAL_CLI"), "replay", "--json", file.path).readToEnd())
            XCTAssertEqual(scenarios.count, replays.count, file.lastPathComponent)
            for (scenario, replay) in zip(scenarios, replays) { try compare(scenario, with: replay) }
        }
    }

    private func compare(_ line: Data, with replayLine: Data) throws {
        let decoder = JSONDecoder()
        (decoder.keyDecodingStrategy, decoder.dateDecodingStrategy) = (.convertFromSnakeCase, .iso8601)
        let scenario = try decoder.decode(Scenario.self, from: line)
        let replay = try decoder.decode(Replay.self, from: replayLine)
        let document = (try JSONSerialization.jsonObject(with: line) as? [String: Any])?["policy"]

        let records = try scenario.play(under: document.map { try Policy(json: json($0)) } ?? .expand)
        XCTAssertEqual(scenario.name, replay.name)
        XCTAssertEqual(records.count, replay.calls.count, scenario.name)
        if let (ours, theirs) = zip(records, replay.calls).first(where: { $0 != $1 }) {
            XCTFail("\(scenario.name): Swift gave \(ours), and Rust \(theirs)")
        }
    }

    private func lines(of file: Data) -> [Data] {
        file.split(separator: UInt8(ascii: "\n")).filter { !$0.allSatisfy(" \t\r".utf8.contains) }.map { Data($0) }
    }
}
