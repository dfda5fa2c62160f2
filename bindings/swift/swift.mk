# The Swift suite. It uses the swift on the PATH, or else the one in SWIFT_ROOT.

SWIFT_BUILD = $(TARGET)/swift
IN_SWIFT = $(if $(shell command -v swift),,SWIFT_ROOT="$(SWIFT_ROOT)" .ci/in-swift-root -s "$(TARGET)" -s "$(CURDIR)") \
	env PKG_CONFIG_PATH="$(STAGE)/lib/pkgconfig" REDIAL_MOCK="$(MOCK)" REDIAL_CLI="$(REDIAL)"
SWIFT_FLAGS = --scratch-path "$(SWIFT_BUILD)" -Xswiftc -warnings-as-errors
SWIFT_BENCH_FLAGS = -c release --package-path bindings/swift/Bench --scratch-path "$(SWIFT_BUILD)/bench" -Xswiftc -warnings-as-errors

.PHONY: need-swift test-swift lint-swift bench-swift check-xcframework

need-swift: need-rust
	@if command -v swift >/dev/null; then \
		command -v openssl >/dev/null || { echo "The Swift suite needs the openssl command."; exit 1; }; \
	elif [ -z "$(SWIFT_ROOT)" ] || [ ! -e "$(SWIFT_ROOT)/.redial-installed" ] || [ "$$(id -u)" -ne 0 ]; then \
		echo "The Swift suite needs Swift 6 on the PATH: from swift.org, or apt-get install swiftlang swiftlang-dev."; \
		echo "On a Debian with no such package, as root: .ci/install-swift DIR && make test-swift SWIFT_ROOT=DIR"; \
		exit 1; \
	fi

# SwiftPM doesn't notice that a C library or its header has changed. A new library needs only a new link.
$(SWIFT_BUILD)/redial.h: $(STAGE)/lib/pkgconfig/redial.pc
	cmp -s include/redial.h $@ || rm -rf "$(SWIFT_BUILD)"
	rm -rf "$(SWIFT_BUILD)"/debug/*.xctest "$(SWIFT_BUILD)"/bench/release/bench
	mkdir -p "$(SWIFT_BUILD)"
	cp include/redial.h $@

test-swift: need-swift mock cli $(SWIFT_BUILD)/redial.h
	$(IN_SWIFT) swift test $(SWIFT_FLAGS) $(SWIFT_TEST_FLAGS)
	$(IN_SWIFT) bindings/swift/check-docs "$(MOCK)"

lint-swift: need-swift $(SWIFT_BUILD)/redial.h
	$(IN_SWIFT) swift build --build-tests $(SWIFT_FLAGS)
	$(IN_SWIFT) swift build $(SWIFT_BENCH_FLAGS)
	shellcheck .ci/install-swift .ci/in-swift-root bindings/swift/build-xcframework bindings/swift/check-*

# The mock runs outside the root, where nginx is, and ends with the shell. ROWS picks rows by words in their names.
bench-swift: SHELL = bash
bench-swift: need-swift mock $(SWIFT_BUILD)/redial.h
	@ulimit -n 16384; coproc mock { "$(MOCK)"; }; read -r url <&"$${mock[0]}"; \
		$(IN_SWIFT) swift run --quiet $(SWIFT_BENCH_FLAGS) bench "$$url" $(ROWS) || exit

# As much as Linux can do. CROSS_BIN has a Rust with these targets, and none for the simulator. lipo must be as new as its LLVM.
check-xcframework: need-swift
	PATH="$(CROSS_BIN):$$PATH" LIPO=llvm-lipo-22 bindings/swift/build-xcframework \
		-o "$(TARGET)/CRedial.xcframework" aarch64-apple-darwin x86_64-apple-darwin aarch64-apple-ios
	$(IN_SWIFT) bindings/swift/check-xcframework "$(TARGET)/CRedial.xcframework"
