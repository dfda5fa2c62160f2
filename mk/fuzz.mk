.PHONY: fuzz lint-fuzz

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/fuzz_targets/*.rs)))
FUZZ_SECONDS ?= 180
FUZZ_SEEDS_policies := policies
FUZZ_SEEDS_state := tests/fixtures

# Needs nightly Rust and cargo-fuzz. A find is written to fuzz/artifacts; keep it as a test.
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%:
	mkdir -p fuzz/corpus/$*
	$(CARGO) +nightly fuzz run --debug-assertions $* fuzz/corpus/$* $(FUZZ_SEEDS_$*) -- \
		-dict=fuzz/words.dict -max_total_time=$(FUZZ_SECONDS) -timeout=10

lint-fuzz:
	cd fuzz && $(CARGO) fmt --check && $(CARGO) clippy --locked -- -D warnings && $(CARGO) build --locked
