.PHONY: bench bench-rust bench-fleet

# docs/performance.md has the figures. Rust goes last, so that the ratios end the output.
bench:
	@for suite in c go fleet; do if $(MAKE) -s need-$$suite; then $(MAKE) bench-$$suite || exit 1; fi; done
	@$(MAKE) --no-print-directory bench-rust

bench-rust:
	$(CARGO) bench --locked -p redial-bench --bench redial

bench-fleet: need-fleet
	$(CARGO) bench --locked -p redial-bench --bench fleet --features fleet
