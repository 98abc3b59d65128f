PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
KIT ?= out/kit
BIN := $(VENV)/bin
READY := $(VENV)/ready-$(EXTRAS)

.PHONY: help demo test lint benchmark fault-test soak-test kit bench-vm

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

# --system-site-packages makes the distribution's GStreamer bindings importable, if installed.
$(READY): pyproject.toml
	$(PYTHON) -m venv --system-site-packages $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	@touch $@

demo: $(READY) ## Process the phantom procedure and write the results to out/demo
	$(BIN)/endowatch demo --out out/demo

test: $(READY) ## Run the tests
	$(BIN)/python -m pytest $(TESTS)

lint: $(READY) ## Run ruff, import-linter and mypy (needs EXTRAS=dev,train)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

benchmark: $(READY) ## Time every command, and a frame against bare inference and Ultralytics
	$(BIN)/python -m tools.benchmark $(ARGS)

fault-test: $(READY) ## Check the daemon's time limits under faults (about 25 minutes)
	$(BIN)/python -m tools.soak_test.fault_test $(ARGS)

soak-test: $(READY) ## Simulate eight hours with faults and check for leaks (about 6 minutes)
	$(BIN)/python -m tools.soak_test $(ARGS)

kit: ## Build the offline installation kit in out/kit
	tools/kit.sh '$(KIT)'

bench-vm: $(READY) ## Test the installed appliance under QEMU, on virtual devices
	$(BIN)/python -m tools.bench_vm $(ARGS)
