.PHONY: bench-sockets

# Five clients keep 1,000 connections each, and the server is in the same process.
bench-sockets:
	ulimit -n 16384 && $(CARGO) run --locked --release -p redial-bench-sockets
