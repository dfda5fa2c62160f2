extension APIError {
    /// Which error it is. Each case is named after its `_tag`.
    ///
    /// A field is nil or empty if it is absent or of another type. Its text is the server's: show it
    /// through ``printable(_:)``.
    public enum Kind: Sendable, Equatable {
        /// 400: the request does not fit the schema.
        case httpAPIDecodeError(message: String?, issues: [Issue])
        /// 400: the request is refused for another reason.
        case badRequest(message: String?)
        /// 400: a batch asks to include what only a single fetch can.
        case batchedIncludeUnsupported(unsupportedFields: [String])
        /// 401: fix the credentials.
        case authFailed(reason: AuthReason?, description: String?)
        /// 403: the organization is blocked.
        case accessBlocked(organizationID: String?, blockedUntil: String?)
        /// 403: the site refused automated access.
        case fetchBlocked(url: String?, blockedType: String?)
        /// 404. Other tags of its kind are ``other``, with status 404.
        case snapshotNotFound(snapshotID: String?)
        /// 404, 410 or 502: the site itself answered with an error.
        case fetchOriginHTTPError(url: String?, statusCode: Int?)
        /// 409: the idempotency key belongs to another batch.
        case batchedIdempotencyConflict(existingRunID: String?, reason: String?)
        /// 409: the batch can't be cancelled in its present state.
        case batchedCancellationConflict(id: String?, status: String?)
        /// 413: the request is too large.
        case payloadTooLarge
        /// 413: the page is over the capture size limit.
        case fetchPageTooLarge(url: String?, limitKind: String?, limitBytes: Int?, measuredBytes: Int?)
        /// 415: the page's content type can't be captured.
        case fetchUnsupportedContentType
        /// 422: the video is unavailable.
        case fetchVideoUnavailable
        /// 429, with this tag or with none.
        case tooManyRequests(detail: String?)
        /// 429: too many fetches are running at once.
        case fetchConcurrencyLimitExceeded(maxConcurrency: Int?)
        /// 500.
        case internalError
        /// 502: the page could not be loaded.
        case fetchNavigationFailed(url: String?, failureType: String?)
        /// 502: the page could not be captured.
        case fetchCaptureFailed(url: String?, failureType: String?)
        /// 503. With a `dispatchOutcome` of `unknown`, the work may have run.
        case serviceUnavailable(message: String?, requestID: String?, dispatchOutcome: String?)
        /// 503: documents can't be processed at present.
        case fetchDocumentProcessingUnavailable
        /// 504: a deliberate retry starts a new capture. `timeout` is the configured ceiling.
        case fetchCaptureTimeout(url: String?, timeout: Duration?)
        /// 529: the fetch never left the queue, so a retry is safe.
        case fetchCapacityTimeout(url: String?, timeout: Duration?)
        /// An unknown tag, or a body with none, such as a proxy's.
        case other
    }
}

extension APIError.Kind {
    init(status: Int, tag: String?, fields body: Fields) {
        let url: String? = body["url"]
        let timeout = body.count("timeoutMs").map(Duration.milliseconds)
        switch tag ?? (status == 429 ? "TooManyRequests" : "") {
        case "HttpApiDecodeError":
            let issues: [Fields] = body["issues"] ?? []
            self = .httpAPIDecodeError(message: body["message"], issues: issues.map(APIError.Issue.init))
        case "BadRequest":
            self = .badRequest(message: body["message"])
        case "BatchedIncludeUnsupported":
            self = .batchedIncludeUnsupported(unsupportedFields: body["unsupportedFields"] ?? [])
        case "AuthFailed":
            let (reason, nested): (String?, Fields?) = (body["reason"], body["description"])
            self = .authFailed(
                reason: reason.map(APIError.AuthReason.init), description: body["description"] ?? nested?["message"])
        case "AccessBlocked":
            self = .accessBlocked(organizationID: body["organizationId"], blockedUntil: body["blockedUntil"])
        case "FetchBlocked":
            self = .fetchBlocked(url: url, blockedType: body["blockedType"])
        case "SnapshotNotFound":
            self = .snapshotNotFound(snapshotID: body["snapshotId"])
        case "FetchOriginHttpError":
            self = .fetchOriginHTTPError(url: url, statusCode: body.count("statusCode"))
        case "BatchedIdempotencyConflict":
            self = .batchedIdempotencyConflict(existingRunID: body["existingRunId"], reason: body["reason"])
        case "BatchedCancellationConflict":
            self = .batchedCancellationConflict(id: body["id"], status: body["status"])
        case "PayloadTooLarge":
            self = .payloadTooLarge
        case "FetchPageTooLarge":
            self = .fetchPageTooLarge(
                url: url, limitKind: body["limitKind"], limitBytes: body.count("limitBytes"),
                measuredBytes: body.count("measuredBytes"))
        case "FetchUnsupportedContentType":
            self = .fetchUnsupportedContentType
        case "FetchVideoUnavailable":
            self = .fetchVideoUnavailable
        case "TooManyRequests":
            self = .tooManyRequests(detail: body["detail"])
        case "FetchConcurrencyLimitExceeded":
            self = .fetchConcurrencyLimitExceeded(maxConcurrency: body.count("maxConcurrency"))
        case "InternalError":
            self = .internalError
        case "FetchNavigationFailed":
            self = .fetchNavigationFailed(url: url, failureType: body["failureType"])
        case "FetchCaptureFailed":
            self = .fetchCaptureFailed(url: url, failureType: body["failureType"])
        case "ServiceUnavailable":
            self = .serviceUnavailable(
                message: body["message"], requestID: body["requestId"], dispatchOutcome: body["dispatchOutcome"])
        case "FetchDocumentProcessingUnavailable":
            self = .fetchDocumentProcessingUnavailable
        case "FetchCaptureTimeout":
            self = .fetchCaptureTimeout(url: url, timeout: timeout)
        case "FetchCapacityTimeout":
            self = .fetchCapacityTimeout(url: url, timeout: timeout)
        default:
            self = .other
        }
    }
}

// Swift's own printing of a payload escapes only ASCII's control characters.
extension APIError.Kind: SafeToLog {
    /// The case's name. The error's own description has the server's words.
    public var description: String {
        switch self {
        case .httpAPIDecodeError: "httpAPIDecodeError"
        case .badRequest: "badRequest"
        case .batchedIncludeUnsupported: "batchedIncludeUnsupported"
        case .authFailed: "authFailed"
        case .accessBlocked: "accessBlocked"
        case .fetchBlocked: "fetchBlocked"
        case .snapshotNotFound: "snapshotNotFound"
        case .fetchOriginHTTPError: "fetchOriginHTTPError"
        case .batchedIdempotencyConflict: "batchedIdempotencyConflict"
        case .batchedCancellationConflict: "batchedCancellationConflict"
        case .payloadTooLarge: "payloadTooLarge"
        case .fetchPageTooLarge: "fetchPageTooLarge"
        case .fetchUnsupportedContentType: "fetchUnsupportedContentType"
        case .fetchVideoUnavailable: "fetchVideoUnavailable"
        case .tooManyRequests: "tooManyRequests"
        case .fetchConcurrencyLimitExceeded: "fetchConcurrencyLimitExceeded"
        case .internalError: "internalError"
        case .fetchNavigationFailed: "fetchNavigationFailed"
        case .fetchCaptureFailed: "fetchCaptureFailed"
        case .serviceUnavailable: "serviceUnavailable"
        case .fetchDocumentProcessingUnavailable: "fetchDocumentProcessingUnavailable"
        case .fetchCaptureTimeout: "fetchCaptureTimeout"
        case .fetchCapacityTimeout: "fetchCapacityTimeout"
        case .other: "other"
        }
    }
}
