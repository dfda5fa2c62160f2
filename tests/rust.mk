.PHONY: need-rust test-rust lint-rust

need-rust:
	@command -v $(CARGO) >/dev/null || { echo "The Rust suite needs cargo: install Rust with rustup."; exit 1; }

test-rust: need-rust
	$(CARGO) test --locked --all-features -p redial -p redial-mock -p redial-driver-tests

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-features --all-targets -- -D warnings
