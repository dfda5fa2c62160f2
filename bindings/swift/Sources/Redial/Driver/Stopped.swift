import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

/// What a ``Driver`` throws: why the call stopped, and what its last attempt brought. It prints as its
/// stop does, with no URL, header or body.
public struct Stopped: LocalizedError, SafeToLog {
    /// Why the call stopped, and whether to try again.
    public let stop: Stop
    /// The last attempt's response, if its head came.
    public let response: HTTPURLResponse?
    /// That response's body. It is whole unless there is an ``underlying`` error.
    public let body: Data
    /// What kept the last attempt from its end, as a rule a `URLError`. It may name the URL.
    public let underlying: (any Error)?

    /// The Expand API's typed error, if the last attempt brought an error response.
    public var apiError: APIError? { APIError(stop) }

    public var description: String { stop.description }
    public var errorDescription: String? { description }
}
