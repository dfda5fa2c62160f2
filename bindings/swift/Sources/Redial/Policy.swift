import CRedial
import Foundation

/// What replies mean and how long to wait. It never changes.
public final class Policy: @unchecked Sendable {
    let raw: OpaquePointer

    /// For the Expand API, and the default.
    public static let expand = Policy(builtIn: "expand")
    /// For any HTTP API.
    public static let http = Policy(builtIn: "http")
    /// For GitHub's REST and GraphQL APIs.
    public static let github = Policy(builtIn: "github")
    /// For OpenAI's API, and those that copy it.
    public static let openai = Policy(builtIn: "openai")
    /// For Anthropic's API.
    public static let anthropic = Policy(builtIn: "anthropic")
    /// For Gemini and Google's other JSON APIs.
    public static let google = Policy(builtIn: "google")
    /// For Stripe's API.
    public static let stripe = Policy(builtIn: "stripe")

    /// The names that ``init(named:)`` takes.
    public static var builtInNames: [String] {
        (0...).lazy.map { String(redial_policy_builtin_name($0)) }.prefix { $0 != nil }.compactMap { $0 }
    }

    private init(builtIn name: String) {
        raw = takeObject { redial_policy_builtin(name, &$0, nil) }
    }

    /// A built-in policy, such as `github`.
    public init(named name: String) throws(RedialError) {
        // C would take a NUL for the name's end.
        raw = try takeObject { redial_policy_builtin(printable(name), &$0, &$1) }
    }

    /// Reads a policy document, such as `{"extends": "http", "max_attempts": 5}`.
    public init(json: Data) throws(RedialError) {
        raw = try takeObject { policy, cause in
            json.withUnsafeBytes { redial_policy_from_json($0.baseAddress, $0.count, &policy, &cause) }
        }
    }

    /// Reads a policy document from a string.
    public convenience init(json: String) throws(RedialError) {
        try self.init(json: Data(json.utf8))
    }

    deinit { redial_policy_free(raw) }

    /// The policy as a document that inherits nothing.
    public var json: String { takeText { redial_policy_to_json(raw, &$0) } ?? "" }
}
