# The Swift suite. It uses the swift on the PATH, or else the one in SWIFT_ROOT.

SWIFT_BUILD = $(TARGET)/swift
IN_SWIFT = $(if $(shell command -v swift),,SWIFT_ROOT="$(SWIFT_ROOT)" .ci/in-swift-root -s "$(TARGET)" -s "$(CURDIR)") \
	env PKG_CONFIG_PATH="$(STAGE)/lib/pkgconfig" REDIAL_MOCK="$(MOCK)" REDIAL_CLI="$(REDIAL)"
SWIFT_FLAGS = --scratch-path "$(SWIFT_BUILD)" -Xswiftc -warnings-as-errors

.PHONY: need-swift test-swift lint-swift

need-swift: need-rust
	@if command -v swift >/dev/null; then \
		command -v openssl >/dev/null || { echo "The Swift suite needs the openssl command."; exit 1; }; \
	elif [ -z "$(SWIFT_ROOT)" ] || [ ! -e "$(SWIFT_ROOT)/.redial-installed" ] || [ "$$(id -u)" -ne 0 ]; then \
		echo "The Swift suite needs Swift 6 on the PATH: from swift.org, or apt-get install swiftlang swiftlang-dev."; \
		echo "On a Debian with no such package, as root: .ci/install-swift DIR && make test-swift SWIFT_ROOT=DIR"; \
		exit 1; \
	fi

# SwiftPM doesn't notice that a C library or its header has changed.
$(SWIFT_BUILD)/.fresh: $(STAGE)/lib/pkgconfig/redial.pc
	rm -rf "$(SWIFT_BUILD)"
	mkdir -p "$(SWIFT_BUILD)"
	touch $@

test-swift: need-swift mock cli $(SWIFT_BUILD)/.fresh
	$(IN_SWIFT) swift test $(SWIFT_FLAGS) $(SWIFT_TEST_FLAGS)

lint-swift: need-swift $(SWIFT_BUILD)/.fresh
	$(IN_SWIFT) swift build --build-tests $(SWIFT_FLAGS)
	shellcheck .ci/install-swift .ci/in-swift-root
