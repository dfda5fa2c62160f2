extension APIError {
    /// One fault in a request. It prints as `search.query: is empty`.
    public struct Issue: Sendable, Equatable, SafeToLog {
        /// The kind of fault, such as `Missing`.
        public let tag: String?
        /// Where in the request it is.
        public let path: [PathPart]
        /// What is wrong there.
        public let message: String?

        init(_ fields: Fields) {
            (tag, path, message) = (fields["_tag"], fields["path"] ?? [], fields["message"])
        }

        public var description: String {
            let place = path.map(\.description).joined(separator: ".")
            return (place.isEmpty ? "" : "\(printable(place)): ") + printable(message ?? tag ?? "is invalid")
        }
    }

    /// One step of an issue's path.
    public enum PathPart: Sendable, Equatable, Decodable, SafeToLog {
        case key(String)
        case index(Int)
        /// Any other JSON, such as an object. ``APIError/field(_:as:)`` can read it.
        case other

        public init(from decoder: any Decoder) {
            if let key = try? String(from: decoder) {
                self = .key(key)
            } else if let number = try? Double(from: decoder), let index = Int(exactly: number) {
                self = .index(index)
            } else {
                self = .other
            }
        }

        public var description: String {
            switch self {
            case .key(let key): printable(key)
            case .index(let index): String(index)
            case .other: "?"
            }
        }
    }
}
