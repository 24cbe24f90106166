PYTHON ?= python3
BIN := .venv/bin
# A strict editable install is one that mypy and editors can follow. It links each file, so a new file needs a new install.
FILES := $(shell find agentscript app schemas steps testing workflows -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
INSTALL := $(BIN)/python -m pip install --quiet --config-settings editable_mode=strict

.PHONY: demo test lint bench install

demo: .venv/demo-$(FILES)
	@if [ -t 0 ]; then exec $(BIN)/turnstep chat examples/shop/shop.agent; \
	else exec $(BIN)/turnstep chat examples/shop/shop.agent < examples/shop/messages.txt; fi

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/all-$(FILES)

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/demo-$(FILES): pyproject.toml | .venv/ready
	@echo "Installing turnstep into .venv" >&2
	@$(INSTALL) --editable '.[local]'
	@rm -f .venv/demo-*; touch $@

.venv/all-$(FILES): pyproject.toml | .venv/ready
	@echo "Installing turnstep and its test tools into .venv" >&2
	@$(INSTALL) --editable '.[local,mcp,otlp,redis,serve]' --group dev
	@rm -f .venv/all-* .venv/demo-*; touch .venv/demo-$(FILES) $@
