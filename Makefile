# Each target sets up what it needs in $(VENV). The machine needs Python 3.11 or later and a C compiler.
VENV ?= .venv
PYTHON ?= $(shell scripts/find-python 3.12 3.11 3.13 3.14)
PYTEST_ARGS ?= -n 2
DEMO_ARGS ?=
ZOO_ARGS ?= small
# Only `make torch` and `make zoo` install PyTorch, since its usual build takes gigabytes.
TORCH ?= torch

BIN := $(abspath $(VENV))/bin
INSTALLED := $(VENV)/.installed
DEMO_INSTALLED := $(VENV)/.demo-installed
TORCH_INSTALLED := $(VENV)/.torch-installed
SOURCES := pyproject.toml setup.py $(wildcard frontends/pjrt/shim/*)
export PATH := $(BIN):$(PATH)
# pip compiles nothing ahead here, and the tests start hundreds of processes, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

# ttnn has no wheel past Python 3.12 and none for 3.11. Its own requirements would hold NumPy below what JAX needs.
TTNN := ttnn==0.81.1
TTNN_REQUIREMENTS := numpy ml_dtypes loguru networkx graphviz pyyaml click pandas seaborn
TTNN_VENV := .venv-ttnn
TTNN_LINK := $(VENV)/.ttnn-python
FIND_TTNN := [ ! -f $(TTNN_LINK) ] || export TTC_TTNN_PYTHON="$${TTC_TTNN_PYTHON:-$$(cat $(TTNN_LINK))}"

TORCH_XLA_VENV ?= .venv-torch-xla

.PHONY: test test-torch-xla demo ttnn torch zoo lint install-check docs schema benchmark

test: $(INSTALLED)
	@[ -n "$$TTC_TTNN_PYTHON" ] || $(MAKE) --no-print-directory ttnn || \
		{ [ "$$REQUIRE_TTNN" != 1 ] && echo "Going on without ttnn: the tests that need it will be skipped."; }
	$(FIND_TTNN); "$(BIN)/python" -m pytest $(PYTEST_ARGS)

# torch-xla needs an older torch than ttc[torch] does. Needs micromamba, mamba or conda.
test-torch-xla: $(TORCH_XLA_VENV)/.installed
	"$(TORCH_XLA_VENV)/bin/python" -m pytest tests/frontends/test_torch_xla.py

$(TORCH_XLA_VENV)/.installed: scripts/torch-xla-env pyproject.toml setup.py $(wildcard frontends/pjrt/shim/*)
	scripts/torch-xla-env "$(TORCH_XLA_VENV)"
	touch $@

demo: $(DEMO_INSTALLED)
	"$(BIN)/python" examples/gpt2.py $(DEMO_ARGS)

ttnn: $(TTNN_LINK)
	@echo "ttnn is installed. From any other environment: export TTC_TTNN_PYTHON=$$(cat $(TTNN_LINK))"

torch: $(TORCH_INSTALLED)
	@echo "PyTorch is installed, so 'make test' now runs its tests too."

zoo: $(TORCH_INSTALLED)
	$(FIND_TTNN); "$(BIN)/ttc" zoo $(ZOO_ARGS)

lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install-check: $(INSTALLED)
	scripts/install-check "$(BIN)/python"

benchmark: $(INSTALLED)
	"$(BIN)/python" benchmarks/models.py

docs: $(INSTALLED)
	"$(BIN)/python" scripts/ops_page.py > docs/ops.md

# Needs flatc 25 or later.
schema:
	flatc --python --gen-onefile -o runtime/binary runtime/binary/schema.fbs

$(VENV)/pyvenv.cfg:
	python="$(PYTHON)" && [ -n "$$python" ] && "$$python" -m venv $(VENV)

$(DEMO_INSTALLED): $(SOURCES) | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --no-compile --editable ".[examples]"
	touch $@

$(INSTALLED): $(SOURCES) | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --no-compile --editable ".[examples,train,wandb,onnx,explore,test,lint]"
	touch $@ $(DEMO_INSTALLED)

$(TORCH_INSTALLED): pyproject.toml | $(INSTALLED)
	"$(BIN)/python" -m pip install --quiet --no-compile "$(TORCH)"
	"$(BIN)/python" -m pip install --quiet --no-compile --editable ".[examples,train,torch,zoo]"
	touch $@

$(TTNN_LINK): | $(INSTALLED)
	set -e; python="$(BIN)/python"; \
	if ! "$$python" -c "import sys; sys.exit(sys.version_info[:2] != (3, 12))"; then \
		base=$$(scripts/find-python 3.12); "$$base" -m venv $(TTNN_VENV); python="$(CURDIR)/$(TTNN_VENV)/bin/python"; \
	fi; \
	"$$python" -m pip install --quiet --no-compile --no-deps $(TTNN); \
	"$$python" -m pip install --quiet --no-compile --no-warn-conflicts $(TTNN_REQUIREMENTS); \
	echo "$$python" > $@
