## Suites
##   test               every suite; one whose tools are missing is skipped, or fails with STRICT=1
##   test-SUITE         one of: rust fleet c go go-package python swift
##   need-SUITE         says how to get that suite's tools
##   fuzz, fuzz-NAME    each fuzz target, or one, for FUZZ_SECONDS; needs nightly Rust and cargo-fuzz
##
## Checks
##   lint               every linter, and that the generated files are current
##   check              each feature alone, rustdoc, installing, cross builds and the XCFramework
##   check-msrv         the build and the scenarios, under the oldest supported Rust; put its cargo first on the PATH
##
## Benchmarks
##   bench              bench-c, bench-go, bench-fleet and bench-rust
##   bench-rust         a whole call and the queue, beside governor, backon and tower
##   bench-fleet        a fleet's latency and send rate, beside a bare PING
##   bench-sockets      the reqwest and tower drivers, beside their bare clients
##   bench-c, bench-go, bench-go-sockets, bench-python, bench-swift    a binding's call and its driver
##   bench-real         crowds against real rate limiters; SERVERS and CLIENTS choose among them
##   survey ARGS=rows   the policies against simulated servers; with no ARGS it lists its commands
##
## Products
##   lib, install       the C library, in PREFIX
##   go-package OUT=DIR a Go package that needs no cgo
##   header, go-abi, expand-errors    the generated files

CARGO ?= cargo
SUITES := rust fleet c go go-package swift

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
STAGE := $(TARGET)/stage
MOCK := $(TARGET)/debug/redial-mock
REDIAL := $(TARGET)/debug/redial

.PHONY: help
help:
	@sed -n 's/^## \{0,1\}//p' Makefile

# Each binding has one make file. The others use the C library's.
include bindings/c/c.mk $(filter-out bindings/c/%,$(wildcard bindings/*/*.mk))

# Suites

.PHONY: test need-rust test-rust need-fleet test-fleet mock cli fuzz

# One set of packages and features, so that cargo builds each crate once.
CARGO_TEST = $(CARGO) test --locked --target-dir $(TARGET) --all-features -p redial -p redial-mock -p redial-driver-tests

# Building the Rust tests also builds the mock and the command, so the suites need not (-o).
test: need-rust
	$(CARGO_TEST) --no-run
	@skipped=; \
	for suite in $(SUITES); do \
		if $(MAKE) -s need-$$suite; then $(MAKE) -o mock -o cli test-$$suite || exit 1; else skipped="$$skipped $$suite"; fi; \
	done; \
	if [ -z "$$skipped" ]; then echo "All suites passed: $(SUITES)"; \
	else echo "SKIPPED for want of tools (make need-SUITE says which):$$skipped"; [ -z "$(STRICT)" ]; fi

need-rust:
	@command -v $(CARGO) >/dev/null || { echo "The suites need cargo: install Rust with rustup."; exit 1; }

test-rust: need-rust
	$(CARGO_TEST)

need-fleet: need-rust
	@command -v valkey-server >/dev/null || command -v redis-server >/dev/null || \
		{ echo "The fleet suite needs valkey-server or redis-server: apt-get install redis-server, for instance."; exit 1; }

test-fleet: need-fleet
	$(CARGO_TEST) --test fleet

mock:
	$(CARGO) build --locked --target-dir $(TARGET) -p redial-mock

cli:
	$(CARGO) build --locked --target-dir $(TARGET) --features cli --bin redial

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/fuzz_targets/*.rs)))
FUZZ_SECONDS ?= 180
FUZZ_SEEDS_policies := policies
FUZZ_SEEDS_state := tests/fixtures

fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

# A find is written to tests/fuzz/artifacts. The fuzzer's instrumentation does not link under LTO.
fuzz-%:
	mkdir -p tests/fuzz/corpus/$*
	CARGO_PROFILE_RELEASE_LTO=false $(CARGO) +nightly fuzz run --fuzz-dir tests/fuzz --debug-assertions \
		$* tests/fuzz/corpus/$* $(FUZZ_SEEDS_$*) -- -dict=tests/fuzz/words.dict -max_total_time=$(FUZZ_SECONDS) -timeout=10

# Checks

.PHONY: lint lint-rust lint-bench-real expand-errors check check-features check-docs check-install check-msrv

lint: lint-rust lint-c lint-go lint-swift lint-bench-real
	shellcheck -x .ci/*
	python3 bindings/expand_errors.py --check

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-features --all-targets -- -D warnings
	$(CARGO) clippy --locked --workspace --all-features --test fleet -- -D warnings

lint-bench-real: need-go stage
	gofmt -d $(REAL_GO) | { ! grep ''; }
	$(GO_IN_MODULE) vet $(REAL_GO)

expand-errors:
	python3 bindings/expand_errors.py

check: check-features check-docs check-install check-c-projects check-cross check-xcframework

FEATURES = $(shell sed -n '/^\[features\]/,/^$$/s/ = .*//p' Cargo.toml)

check-features:
	$(CARGO) clippy --locked -p redial --lib --examples -- -D warnings
	for feature in $(FEATURES); do $(CARGO) clippy --locked -p redial --features $$feature -- -D warnings || exit 1; done
	tree=$$($(CARGO) tree --locked -p redial -e normal --prefix none) && \
		! echo "$$tree" | grep -E '^(tokio|hyper|reqwest|ureq|rustls|redis|libc) '

check-docs:
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked -p redial --all-features --no-deps

check-install:
	.ci/check-install

check-msrv:
	$(CARGO) check --locked -p redial --all-features --target-dir $(TARGET)/msrv
	cat tests/scenarios/*.jsonl | $(CARGO) run --locked --features cli --target-dir $(TARGET)/msrv -- replay - >/dev/null

# Benchmarks

.PHONY: bench bench-rust bench-fleet bench-sockets bench-real survey

RUN_BENCH = $(CARGO) run --locked --release -p redial-bench

# Rust goes last, so that its ratios end the output.
bench:
	@for suite in c go fleet; do if $(MAKE) -s need-$$suite; then $(MAKE) bench-$$suite || exit 1; fi; done
	@$(MAKE) --no-print-directory bench-rust

bench-rust:
	$(CARGO) bench --locked -p redial-bench --bench redial

bench-fleet: need-fleet
	$(RUN_BENCH) --features fleet --bin fleet

# Five clients keep 1,000 connections each, and the server is in the same process.
bench-sockets:
	ulimit -n 16384 && $(RUN_BENCH) --features drivers --bin sockets

survey:
	@$(RUN_BENCH) --quiet --bin survey -- $(ARGS)

REAL = $(TARGET)/bench-real
REAL_GO = $(CURDIR)/benches/real/clients/nethttp.go
REAL_RUNS = $(filter $(1),$(or $(CLIENTS),$(1)))

bench-real: mock $(REAL)/python $(REAL)/node_modules $(if $(call REAL_RUNS,go),need-go stage) \
		$(if $(call REAL_RUNS,python tenacity httpx-retries),python-package)
	$(if $(call REAL_RUNS,reqwest bare),$(CARGO) build --locked -p redial-bench --features drivers --bin bench-real-reqwest)
	$(if $(call REAL_RUNS,go),$(GO_IN_MODULE) build -o $(REAL)/nethttp $(REAL_GO))
	python3 benches/real/run.py $(TARGET) $(if $(SERVERS),--servers $(SERVERS)) $(if $(CLIENTS),--clients $(CLIENTS))

$(REAL)/python:
	python3 -m pip install --quiet --target $@ botocore==1.45.11

$(REAL)/node_modules:
	npm install --silent --no-audit --no-fund --prefix $(@D) express@5.3.0 express-rate-limit@8.7.6
