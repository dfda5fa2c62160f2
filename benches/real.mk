# Crowds of calls against real rate limiters. SERVERS and CLIENTS choose among those in real/run.py.

.PHONY: bench-real lint-bench-real

REAL = $(TARGET)/bench-real
REAL_GO = $(CURDIR)/benches/real/clients/nethttp.go
REAL_RUNS = $(filter $(1),$(or $(CLIENTS),$(1)))

bench-real: mock $(REAL)/python $(REAL)/node_modules $(if $(call REAL_RUNS,go),need-go stage)
	$(if $(call REAL_RUNS,reqwest bare),$(CARGO) build --locked -p redial-bench-real)
	$(if $(call REAL_RUNS,go),$(GO_IN_MODULE) build -o $(REAL)/nethttp $(REAL_GO))
	python3 benches/real/run.py $(TARGET) $(if $(SERVERS),--servers $(SERVERS)) $(if $(CLIENTS),--clients $(CLIENTS))

%/bench-real/python:
	python3 -m pip install --quiet --target $@ botocore==1.45.11

%/bench-real/node_modules:
	npm install --silent --no-audit --no-fund --prefix $(@D) express@5.3.0 express-rate-limit@8.7.6

lint: lint-bench-real
lint-bench-real: need-go stage
	gofmt -d $(REAL_GO) | { ! grep ''; }
	$(GO_IN_MODULE) vet $(REAL_GO)
