PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
OUT ?= out
# A folder of MIT-BIH's files. Without one, they are downloaded.
MITDB ?= $(or $(wildcard ../shared/data/mitdb),$(OUT)/mitdb)
# `examples` holds out a random fifth of the beats; `DS2` tests on patients that no hospital has.
HOLD_OUT ?= examples
TAG ?= $(shell sed -n 's/^appVersion: //p' charts/fedchain/Chart.yaml)
PYTEST = $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --ignore tests/e2e

.PHONY: setup demo demo-ecg test test-slow lint e2e images generate

setup: .venv/installed

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,imaging]'
	touch $@

demo: setup
	@rm -rf "$(OUT)/demo"
	@$(BIN)/fedchain data fetch breast-cancer --out "$(OUT)/demo"
	@$(BIN)/fedchain data split "$(OUT)/demo/breast-cancer.csv" --format Table --label diagnosis \
		--name breast-cancer --hospitals 4 --zones 2 --rounds 20 --pool 1000 --out "$(OUT)/demo/trial"
	@$(BIN)/fedchain run "$(OUT)/demo/trial/fedchain.yaml" --out "$(OUT)/demo/run" --state "$(OUT)/demo/state"

demo-ecg: setup
	@rm -rf "$(OUT)/demo-ecg"
	@if [ "$(MITDB)" = "$(OUT)/mitdb" ] && [ ! -e "$(MITDB)/.complete" ]; then \
		$(BIN)/fedchain data fetch mitdb --out "$(MITDB)" && touch "$(MITDB)/.complete"; fi
	@$(BIN)/fedchain data split "$(MITDB)" --format WFDB --hold-out $(HOLD_OUT) --validation 0.05 \
		--hospitals 5 --rounds 40 --epsilon 0.5 --unit Example --out "$(OUT)/demo-ecg/trial"
	@$(BIN)/fedchain run "$(OUT)/demo-ecg/trial/fedchain.yaml" --out "$(OUT)/demo-ecg/run" --state "$(OUT)/demo-ecg/state"

test: setup
	$(PYTEST) -m 'not slow'

test-slow: setup
	$(PYTEST) -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Starts a cluster of its own, unless E2E_KUBECONFIG names one; that also needs a REGISTRY to push to.
e2e: setup
ifdef E2E_KUBECONFIG
	KUBECONFIG="$(E2E_KUBECONFIG)" REGISTRY="$(REGISTRY)" $(BIN)/python -m pytest tests/e2e --e2e --durations 0
else
	$(BIN)/python -m tests.cluster -- $(BIN)/python -m pytest tests/e2e --e2e --durations 0
endif

images:
	REGISTRY="$(REGISTRY)" TAG="$(TAG)" images/build

generate: setup
	$(BIN)/python -m fedchain.api.generate
	$(BIN)/python -m charts.dashboards
