.PHONY: fuzz lint-fuzz

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/fuzz_targets/*.rs)))
FUZZ_SECONDS ?= 180
FUZZ_SEEDS_policies := policies
FUZZ_SEEDS_state := tests/fixtures

# Needs nightly Rust and cargo-fuzz. A find is written to tests/fuzz/artifacts; keep it as a test.
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%:
	mkdir -p tests/fuzz/corpus/$*
	$(CARGO) +nightly fuzz run --fuzz-dir tests/fuzz --debug-assertions $* tests/fuzz/corpus/$* $(FUZZ_SEEDS_$*) -- \
		-dict=tests/fuzz/words.dict -max_total_time=$(FUZZ_SECONDS) -timeout=10

lint-fuzz:
	cd tests/fuzz && $(CARGO) fmt --check && $(CARGO) clippy --locked -- -D warnings && $(CARGO) build --locked
