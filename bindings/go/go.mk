.PHONY: need-go test-go lint-go bench-go

GO ?= go
# Go's build cache sees neither the library, the header nor what pkg-config says. It does see the C
# flags, so a checksum of all three goes there.
GO_IN_MODULE = cd bindings/go && CGO_ENABLED=1 PKG_CONFIG_PATH=$(STAGE)/lib/pkgconfig \
	CGO_CPPFLAGS=-DREDIAL_BUILD=$$(cat $(STAGE)/lib/libredial.a $(STAGE)/include/redial.h \
		$(STAGE)/lib/pkgconfig/redial-static.pc | cksum | tr ' ' _) \
	REDIAL_MOCK=$(MOCK) REDIAL_CLI=$(REDIAL) $(GO)

need-go:
	@for tool in $(GO) $(CC) pkg-config $(CARGO); do command -v $$tool >/dev/null || { \
		echo "The Go suite needs $$tool: install Go 1.24 or later (go.dev/dl), a C compiler, pkg-config and Rust."; \
		exit 1; }; done

# -count=1, because the test cache sees neither the mock nor the redial command.
test-go: need-go stage mock cli
	$(GO_IN_MODULE) test -race -count=1 ./...

lint-go: need-go stage
	gofmt -d bindings/go | { ! grep ''; }
	$(GO_IN_MODULE) vet ./...

bench-go: need-go stage
	$(GO_IN_MODULE) test -run '^$$' -bench . -benchmem -count=5 .
