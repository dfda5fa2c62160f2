.PHONY: need-fleet test-fleet

need-fleet: need-rust
	@command -v valkey-server >/dev/null || command -v redis-server >/dev/null || \
		{ echo "The fleet suite needs valkey-server or redis-server: apt-get install redis-server, for instance."; exit 1; }

test-fleet: need-fleet
	$(CARGO) test --locked -p redial-fleet-tests
