import Foundation

/// A JSON object that is read one field at a time, so that a changed field loses no other.
struct Fields: Decodable {
    private let container: KeyedDecodingContainer<Name>?

    /// What is not an object has no fields.
    init(from decoder: any Decoder) {
        container = try? decoder.container(keyedBy: Name.self)
    }

    init(json: String) {
        // JSONDecoder traps on a bad escape or a control character in a key, so it gets only valid JSON.
        let data = Data(json.utf8)
        let isValid = (try? JSONSerialization.jsonObject(with: data)) != nil
        container = isValid ? try? JSONDecoder().decode(Fields.self, from: data).container : nil
    }

    subscript<Value: Decodable>(name: String) -> Value? {
        try? container?.decode(Value.self, forKey: Name(stringValue: name))
    }

    /// A whole number, however it is written: `150000`, `150000.0` or `1.5e5`.
    func count(_ name: String) -> Int? {
        guard let number: Double = self[name], number >= 0 else { return nil }
        return Int(exactly: number)
    }

    private struct Name: CodingKey {
        let stringValue: String
        var intValue: Int? { nil }

        init(stringValue: String) { self.stringValue = stringValue }
        init?(intValue: Int) { nil }
    }
}
