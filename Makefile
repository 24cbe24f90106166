PYTHON ?= python3
BIN := .venv/bin
FIRST_RELEASE := 1fd6e61
# A strict editable install is one that mypy and editors can follow. It links each file, so a new file needs a new install.
FILES := $(shell find agentscript app schemas steps testing workflows -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
INSTALL := $(BIN)/python -m pip install -qq --config-settings editable_mode=strict

.PHONY: demo test lint rolling bench install

demo: .venv/demo-$(FILES)
	@if [ -t 0 ]; then exec $(BIN)/turnstep chat examples/shop/shop.agent; \
	else exec $(BIN)/turnstep chat examples/shop/shop.agent < examples/shop/messages.txt; fi

# Four on two cores, since many tests spend their time waiting for a timer or a process.
test: install
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

rolling: install .venv-released/ready
	$(BIN)/pytest tests/promises/test_rolling*.py --released=$(CURDIR)/.venv-released/bin/python

bench: install .venv-peers/ready
	@$(INSTALL) --group bench
	$(BIN)/python -m benchmarks.cost.compare .venv-peers/bin/python

install: .venv/all-$(FILES)

.venv/ready:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "turnstep needs Python 3.11 or later; name one with PYTHON=")'
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install -qq 'pip>=25.1'
	@touch $@

.venv/demo-$(FILES): pyproject.toml | .venv/ready
	@echo "Installing turnstep into .venv" >&2
	@$(INSTALL) --editable '.[embeddings,local]'
	@rm -f .venv/demo-*; touch $@

.venv/all-$(FILES): pyproject.toml | .venv/ready
	@echo "Installing turnstep and its test tools into .venv" >&2
	@$(INSTALL) --editable '.[embeddings,local,mcp,otlp,redis,salesforce,serve]' --group dev
	@rm -f .venv/all-* .venv/demo-*; touch .venv/demo-$(FILES) $@

.venv-peers/ready: benchmarks/cost/contenders/requirements.txt
	@echo "Installing the peers into .venv-peers" >&2
	@$(PYTHON) -m venv .venv-peers
	@.venv-peers/bin/python -m pip install -qq --requirement $<
	@touch $@

.venv-node/ready:
	@echo "Installing AG-UI's own client into .venv-node" >&2
	@npm install --silent --prefix .venv-node --no-package-lock --ignore-scripts --no-audit --no-fund @ag-ui/client@1.0.5
	@touch $@

.venv-released/ready:
	@echo "Installing the first release into .venv-released" >&2
	@$(PYTHON) -m venv .venv-released
	@git archive --output .venv-released/turnstep.tar.gz --prefix turnstep/ $(FIRST_RELEASE)
	@.venv-released/bin/python -m pip install -qq '.venv-released/turnstep.tar.gz[redis]'
	@touch $@
