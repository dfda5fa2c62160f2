// swift-tools-version: 6.0
// SwiftPM looks for this file at the root of a repository. The sources are in bindings/swift.
import Foundation
import PackageDescription

// The C library: on a Mac what bindings/swift/build-xcframework has made, and failing that an installed copy.
let framework = "bindings/swift/CRedial.xcframework"
#if os(macOS)
    let hasFramework = FileManager.default.fileExists(atPath: "\(Context.packageDirectory)/\(framework)")
#else
    let hasFramework = false
#endif
let core: Target =
    hasFramework
    ? .binaryTarget(name: "CRedial", path: framework)
    : .systemLibrary(name: "CRedial", path: "bindings/swift/Sources/CRedial", pkgConfig: "redial-static")

let package = Package(
    name: "redial",
    platforms: [.macOS(.v13), .iOS(.v16), .tvOS(.v16), .watchOS(.v9)],
    products: [.library(name: "Redial", targets: ["Redial"])],
    targets: [
        core,
        .target(name: "Redial", dependencies: ["CRedial"], path: "bindings/swift/Sources/Redial"),
        .testTarget(name: "RedialTests", dependencies: ["Redial"], path: "bindings/swift/Tests/RedialTests"),
    ]
)
