// Outside Apple's platforms URLSession runs on libcurl, which sends any request again if a reused
// connection dies before the reply. It has no switch for that, but it must first read the body anew,
// and sends nothing if that fails. Foundation never rewinds an `httpBody`, and `Transfer` replaces a
// stream with one that can't be read.
//
// A new session for each attempt would have no connection to reuse, but releasing one that has spoken
// TLS can crash Foundation.

#if canImport(FoundationNetworking)
    import Foundation
    import FoundationNetworking

    final class UnreadableStream: InputStream {
        override var hasBytesAvailable: Bool { true }
        override func read(_: UnsafeMutablePointer<UInt8>, maxLength _: Int) -> Int { -1 }
    }

    extension URLRequest {
        /// Gives libcurl a body to read where there is none. The server still sees a length of 0.
        mutating func guardAgainstResend() {
            guard canHaveBody, httpBodyStream == nil, httpBody?.isEmpty ?? true else { return }
            httpBodyStream = InputStream(data: Data())
            setValue("0", forHTTPHeaderField: "Content-Length")
            // A blank value keeps libcurl and Foundation from adding these for the stream.
            for name in ["Transfer-Encoding", "Content-Type"] where value(forHTTPHeaderField: name) == nil {
                setValue(" ", forHTTPHeaderField: name)
            }
        }
    }
#endif
