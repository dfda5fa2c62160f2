import CRedial
import Foundation

/// A JSON object that is read one field at a time, so that a changed field loses no other.
struct Fields: Decodable {
    private let container: KeyedDecodingContainer<Name>?

    /// What is not an object has no fields.
    init(from decoder: any Decoder) {
        container = try? decoder.container(keyedBy: Name.self)
    }

    /// The C library mends the body first. That also spares JSONDecoder a bad key, on which it traps.
    init(body: [UInt8]) {
        let json = takeText { redial_expand_fields(body, body.count, &$0) } ?? ""
        container = try? JSONDecoder().decode(Fields.self, from: Data(json.utf8)).container
    }

    subscript<Value: Decodable>(name: String) -> Value? {
        try? container?.decode(Value.self, forKey: Name(stringValue: name))
    }

    /// A whole number, however it is written: `150000`, `150000.0` or `1.5e5`.
    func count(_ name: String) -> Int? {
        guard let number: Double = self[name], number >= 0 else { return nil }
        return Int(exactly: number)
    }

    /// A string, or the `message` of an object.
    func message(_ name: String) -> String? {
        let nested: Fields? = self[name]
        return self[name] ?? nested?["message"]
    }

    func authReason(_ name: String) -> APIError.AuthReason? {
        let reason: String? = self[name]
        return reason.map(APIError.AuthReason.init)
    }

    func issues(_ name: String) -> [APIError.Issue] {
        let issues: [Fields] = self[name] ?? []
        return issues.map(APIError.Issue.init)
    }

    private struct Name: CodingKey {
        let stringValue: String
        var intValue: Int? { nil }

        init(stringValue: String) { self.stringValue = stringValue }
        init?(intValue: Int) { nil }
    }
}
