PYTHON ?= python3
VENV := .venv
DEMO_VENV := .venv-demo
BIN := $(VENV)/bin

.PHONY: bench demo models test lint proto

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
