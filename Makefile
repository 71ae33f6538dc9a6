PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Each test process would compile the libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo hub postgres test test-all lint bench screenshot

demo: .venv/installed
	"$(BIN)/backstory" demo

PORT ?= 3000
PROJECT ?= acme/shop

hub: postgres
	"$(BIN)/python" bench/hub_process.py "$(PORT)" "$(PROJECT)"

# Finds a PostgreSQL that has pgvector, or installs one in .venv with micromamba.
postgres: .venv/installed-hub
	"$(BIN)/python" bench/postgres.py

test: .venv/installed-dev
	"$(BIN)/pytest" -n auto

# The slow tests, real agent CLIs and hub too. Needs Linux, Node 20+, Chromium, `unshare` and `ip`.
test-all: test postgres tests/rig/node_modules/installed
	"$(BIN)/pytest" -n auto -m real

lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: postgres .venv/installed-dev
	$(PYTHON) -m venv .venv/peer
	.venv/peer/bin/pip install --quiet agentsview==0.46.1
	"$(BIN)/hf" download Xenova/all-MiniLM-L6-v2 tokenizer.json onnx/model_quantized.onnx \
		--local-dir .venv/model
	"$(BIN)/python" bench/speed.py --agentsview .venv/peer/bin/agentsview --model .venv/model
	"$(BIN)/python" bench/sharing.py
	"$(BIN)/python" bench/mubit_sync.py
	"$(BIN)/python" bench/merge.py
	npm install --silent --prefix .venv/ccusage ccusage@20.0.24
	"$(BIN)/python" bench/usage.py --ccusage .venv/ccusage/node_modules/.bin/ccusage
	"$(BIN)/python" bench/proxy.py
	"$(BIN)/python" bench/tui.py
	"$(BIN)/python" bench/pages.py
	"$(BIN)/python" bench/blame.py
	"$(BIN)/python" bench/hooks.py
	"$(BIN)/python" bench/web_search.py --agentsview .venv/peer/bin/agentsview
	"$(BIN)/python" bench/scaling.py
	"$(BIN)/python" bench/hub.py --model .venv/model
	"$(BIN)/python" bench/switching.py

screenshot: .venv/installed-dev
	"$(BIN)/python" docs/screenshot.py
	"$(BIN)/python" docs/screenshot_dashboard.py

tests/rig/node_modules/installed: tests/rig/package.json
	tests/rig/install.sh

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --editable .
	touch $@

.venv/installed-hub: .venv/installed
	"$(BIN)/pip" install --quiet --editable '.[hub]'
	touch $@

# Compiling every module in advance would double the time, and most are never loaded.
.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --no-compile --editable '.[dev]'
	touch .venv/installed .venv/installed-hub $@
