import CRedial
import Foundation

/// Input that redial refuses. A call that ends badly gives a ``Stop`` instead.
public enum RedialError: LocalizedError, Equatable, CustomStringConvertible {
    /// The policy is unknown or invalid. The text names the key and what is allowed.
    case invalidPolicy(String)
    /// The saved state is damaged.
    case damagedState(String)
    /// The saved state comes from a newer release. Don't overwrite it.
    case newerState(String)
    /// The attempt was never sent, is already answered, has timed out or was cancelled.
    case notInFlight
    /// The status is under 200. Pass the response that follows it.
    case notFinal
    /// Any other refusal, such as a status that is out of range.
    case other(String)

    init(_ result: redial_result, cause: String? = nil) {
        let cause = cause ?? String(cString: redial_result_message(result))
        self =
            switch result {
            case REDIAL_ERR_POLICY, REDIAL_ERR_UTF8: .invalidPolicy(cause)
            case REDIAL_ERR_STATE_DAMAGED: .damagedState(cause)
            case REDIAL_ERR_STATE_NEWER: .newerState(cause)
            case REDIAL_ERR_NOT_IN_FLIGHT: .notInFlight
            case REDIAL_ERR_NOT_FINAL: .notFinal
            default: .other(cause)
            }
    }

    public var description: String {
        switch self {
        case .invalidPolicy(let cause), .damagedState(let cause), .newerState(let cause), .other(let cause): cause
        case .notInFlight: String(cString: redial_result_message(REDIAL_ERR_NOT_IN_FLIGHT))
        case .notFinal: String(cString: redial_result_message(REDIAL_ERR_NOT_FINAL))
        }
    }

    public var errorDescription: String? { description }
}
