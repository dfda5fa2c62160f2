# `make test` runs every suite. Each suite's own targets sit beside it.

CARGO ?= cargo
SUITES := rust c go go-package swift fleet

.PHONY: test
# A suite whose tools are missing is skipped, and need-SUITE says how to get them. STRICT=1 makes that a failure.
test:
	@skipped=; \
	for suite in $(SUITES); do \
		if $(MAKE) -s need-$$suite; then $(MAKE) test-$$suite || exit 1; else skipped="$$skipped $$suite"; fi; \
	done; \
	if [ -z "$$skipped" ]; then echo "All suites passed: $(SUITES)"; \
	else echo "SKIPPED for want of tools (make need-SUITE says which):$$skipped"; [ -z "$(STRICT)" ]; fi

include tests/rust.mk bindings/c/c.mk $(wildcard bindings/go/*.mk bindings/swift/*.mk tests/*/*.mk benches/*.mk .ci/*.mk)
