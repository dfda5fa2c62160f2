// swift-tools-version: 6.0
// SwiftPM looks for this file at the root of a repository. The sources are in bindings/swift.
import PackageDescription

let package = Package(
    name: "redial",
    platforms: [.macOS(.v13), .iOS(.v16), .tvOS(.v16), .watchOS(.v9)],
    products: [.library(name: "Redial", targets: ["Redial"])],
    targets: [
        .systemLibrary(name: "CRedial", path: "bindings/swift/Sources/CRedial", pkgConfig: "redial-static"),
        .target(name: "Redial", dependencies: ["CRedial"], path: "bindings/swift/Sources/Redial"),
        .testTarget(name: "RedialTests", dependencies: ["Redial"], path: "bindings/swift/Tests/RedialTests"),
    ]
)
