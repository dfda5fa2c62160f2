.PHONY: need-python test-python lint-python check-python bench-python python-package

SUITES += python
lint: lint-python
check: check-python

PYTHON ?= python3
VENV := $(TARGET)/python/venv
WHEELS := $(TARGET)/python/wheels
PYTHON_PROFILE = dev

# The package needs 3.10, and httpx2 needs 3.11.
need-python: need-rust need-fleet
	@$(PYTHON) -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "The Python suite needs Python 3.11 or later with venv: apt-get install python3-venv, for instance."; exit 1; }

$(VENV)/requirements.txt: bindings/python/tests/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	cp $< $@

# Tests and benchmarks run on the wheel, as users do.
python-package: $(VENV)/requirements.txt
	rm -rf $(WHEELS)
	$(VENV)/bin/maturin build --quiet --profile $(PYTHON_PROFILE) --compatibility linux \
		-m bindings/python/Cargo.toml --target-dir $(TARGET) --out $(WHEELS)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-index --force-reinstall $(WHEELS)/*.whl

test-python: need-python python-package mock cli
	REDIAL_MOCK=$(MOCK) REDIAL_CLI=$(REDIAL) PYTHONDONTWRITEBYTECODE=1 \
		$(VENV)/bin/pytest -q -p no:cacheprovider bindings/python/tests $(ARGS)

lint-python: need-python python-package
	$(VENV)/bin/ruff check --no-cache
	$(VENV)/bin/ruff format --no-cache --check
	$(VENV)/bin/mypy --cache-dir $(TARGET)/python/mypy --config-file bindings/python/pyproject.toml \
		bindings/python/redial
	cd $(TARGET)/python && $(VENV)/bin/python -m mypy.stubtest redial._core
	shellcheck bindings/python/check-install

check-python: need-python python-package mock
	bindings/python/check-install $(PYTHON) $(MOCK) $(WHEELS)/*.whl

bench-python: PYTHON_PROFILE = release
bench-python: need-python python-package mock
	ulimit -n 16384 && $(VENV)/bin/python bindings/python/benches/sockets.py $(MOCK) $(ARGS)
