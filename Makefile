PYTHON ?= python3
VENV := .venv
DEMO_VENV := .venv-demo
BIN := $(VENV)/bin

.PHONY: fuzz soak bench demo models test lint proto

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/tensorferry demo

test: $(VENV)/installed
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

bench: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(SUITES)

# Tests reach only loopback, so the real weights that one of them converts are cached beforehand.
models: $(VENV)/installed
	$(BIN)/python -m tests.support.models

# Each of the eight runs lasts about SOAK_SECONDS, and prints its seed. SOAK_SEED=N picks one.
SOAK_SECONDS ?= 60
soak: $(VENV)/installed
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_SEED=$${SOAK_SEED:-$$(date +%s)} \
		$(BIN)/pytest --quiet --capture no tests/trust/test_soak.py tests/trust/test_full_disk.py

FUZZ_SECONDS ?= 60
fuzz: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	$(BIN)/python -m fuzz --seconds $(FUZZ_SECONDS)

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# With protoc 3.21, whose output loads under every protobuf runtime that we support.
proto:
	protoc --python_out=. --pyi_out=. tensorferry/proto/*.proto

$(DEMO_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
