.PHONY: need-go test-go lint-go bench-go bench-go-sockets go-abi go-package need-go-package test-go-package

GO ?= go
GO_TEST_ENV = REDIAL_MOCK=$(MOCK) REDIAL_CLI=$(REDIAL) REDIAL_CHECKOUT=$(CURDIR)
# Go's build cache sees neither the library, the header nor what pkg-config says. It does see the C
# flags, so a checksum of all three goes there.
GO_WITH_CGO = CGO_ENABLED=1 PKG_CONFIG_PATH=$(STAGE)/lib/pkgconfig \
	CGO_CPPFLAGS=-DREDIAL_BUILD=$$(cat $(STAGE)/lib/libredial.a $(STAGE)/include/redial.h \
		$(STAGE)/lib/pkgconfig/redial-static.pc | cksum | tr ' ' _) \
	$(GO_TEST_ENV) $(GO)
GO_IN_MODULE = cd bindings/go && $(GO_WITH_CGO)
GO_IN_PEERS = cd bindings/go/peers && $(GO_WITH_CGO)
GO_GENERATE = $(GO) -C bindings/go run ./internal/generate

need-go:
	@for tool in $(GO) $(CC) pkg-config $(CARGO); do command -v $$tool >/dev/null || { \
		echo "The Go suite needs $$tool: install Go 1.26 or later (go.dev/dl), a C compiler, pkg-config and Rust."; \
		exit 1; }; done

# -count=1, because the test cache sees neither the mock nor the redial command.
test-go: need-go stage mock cli
	$(GO_IN_MODULE) test -race -count=1 ./...
	$(GO_IN_PEERS) test -count=1 ./...

lint-go: need-go stage
	gofmt -d bindings/go | { ! grep ''; }
	$(GO_GENERATE) abi -check
	$(GO_IN_MODULE) vet ./...
	$(GO_IN_PEERS) vet ./...
	shellcheck bindings/go/package-test.sh

bench-go: need-go stage
	$(GO_IN_MODULE) test -run '^$$' -bench . -benchmem -count=5 .

bench-go-sockets: need-go stage mock
	$(GO_IN_PEERS) test -run '^$$' -bench . -benchtime 3s .

# After a change to include/redial.h.
go-abi:
	$(GO_GENERATE) abi

WASM_TARGET := wasm32-unknown-unknown
# CROSS_BIN is the bin directory of a Rust that has that target, if the one on the PATH lacks it.
WITH_WASM_RUST = PATH="$(if $(CROSS_BIN),$(CROSS_BIN):)$$PATH"

need-go-package:
	@command -v $(GO) >/dev/null && [ -d "$$($(WITH_WASM_RUST) rustc --print target-libdir --target $(WASM_TARGET))" ] || { \
		echo "The Go package needs Go 1.26 or later (go.dev/dl), and Rust after: rustup target add $(WASM_TARGET)"; exit 1; }

# Built for size, since the SDK's users compile the translation.
go-package: need-go-package
	$(if $(OUT),,$(error say where the package goes: make go-package OUT=/your/sdk/redial))
	$(WITH_WASM_RUST) CARGO_PROFILE_RELEASE_OPT_LEVEL=s CARGO_PROFILE_RELEASE_STRIP=true \
		$(CARGO) rustc --locked --release --target $(WASM_TARGET) --target-dir $(TARGET)/go \
		--lib --features capi --crate-type cdylib
	$(GO_GENERATE) package $(if $(WITH_TESTS),-tests) $(TARGET)/go/$(WASM_TARGET)/release/redial.wasm \
		"$(if $(filter /%,$(firstword $(OUT))),,$(CURDIR)/)$(OUT)"

test-go-package: need-go-package mock cli
	$(GO_TEST_ENV) bindings/go/package-test.sh
