// What crosses the C ABI: results, text, bytes and codes.

import CRedial
import Foundation

/// For a function whose arguments Swift's types make valid, so that only a fault in redial fails it.
func require(_ result: redial_result) {
    guard result == REDIAL_OK else { fatalError("redial: \(String(cString: redial_result_message(result)))") }
}

/// Takes the text that `write` leaves, or nil for "none".
func takeText(from write: (inout redial_text) -> redial_result) -> String? {
    var text = redial_text()
    defer { redial_text_free(&text) }
    require(write(&text))
    return String(text)
}

/// Takes the object that `make` leaves, or throws the cause that it names.
func takeObject(
    from make: (inout OpaquePointer?, inout redial_text) -> redial_result
) throws(RedialError) -> OpaquePointer {
    var (object, cause) = (OpaquePointer?.none, redial_text())
    defer { redial_text_free(&cause) }
    let result = make(&object, &cause)
    guard let object else { throw RedialError(result, cause: String(cause)) }
    return object
}

/// Like `takeObject(from:)`, for a function that has no cause to fail.
func takeObject(from make: (inout OpaquePointer?) -> redial_result) -> OpaquePointer {
    var object: OpaquePointer?
    require(make(&object))
    return object!
}

extension String {
    init?(_ bytes: redial_bytes) {
        guard let data = bytes.data else { return nil }
        self.init(decoding: UnsafeRawBufferPointer(start: data, count: bytes.len), as: UTF8.self)
    }

    init?(_ text: redial_text) {
        self.init(redial_bytes(data: text.data, len: text.len))
    }
}

/// The C library's name for a code. An enum's raw values are the header's constants, which never change.
func name(_ known: UnsafePointer<CChar>?) -> String { known.map { String(cString: $0) } ?? "other" }
