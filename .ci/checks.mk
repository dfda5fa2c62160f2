# What CI checks beside the suites.

.PHONY: lint expand-errors check-features check-docs check-msrv check-install

lint: lint-rust lint-c lint-go lint-swift lint-fuzz
	shellcheck -x $(filter-out %.mk,$(wildcard .ci/*))
	python3 bindings/expand_errors.py --check

expand-errors:
	python3 bindings/expand_errors.py

FEATURES = $(shell sed -n '/^\[features\]/,/^$$/s/ = .*//p' Cargo.toml)

check-features:
	for feature in "" $(FEATURES); do $(CARGO) clippy --locked -p redial --features "$$feature" -- -D warnings || exit 1; done
	tree=$$($(CARGO) tree --locked -p redial -e normal --prefix none) && \
		! echo "$$tree" | grep -E '^(tokio|hyper|reqwest|ureq|rustls|redis|libc) '

check-docs:
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked -p redial --all-features --no-deps

# With that version's cargo first on the PATH.
check-msrv:
	$(CARGO) check --locked -p redial --all-features --target-dir $(TARGET)/msrv
	$(CARGO) test --locked -p redial --features sim --target-dir $(TARGET)/msrv --lib --test conformance

check-install:
	.ci/check-install
