extension APIError {
    /// Why the credentials were refused.
    public struct AuthReason: RawRepresentable, Hashable, Sendable, SafeToLog {
        /// The API key is invalid.
        public static let invalidAPIKey = AuthReason(rawValue: "InvalidApiKey")
        /// The token is invalid.
        public static let invalidToken = AuthReason(rawValue: "InvalidToken")
        /// The session has expired.
        public static let invalidSession = AuthReason(rawValue: "InvalidSession")
        /// There is no such organization.
        public static let invalidTenant = AuthReason(rawValue: "InvalidTenant")

        /// The server's name for it, known or not.
        public let rawValue: String

        public init(rawValue: String) { self.rawValue = rawValue }

        public var description: String { printable(rawValue) }
    }
}
