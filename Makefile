PYTHON ?= python3
PYTEST_OPTIONS ?= --numprocesses 2 --dist worksteal

.PHONY: demo test test-all test-oldest lint bench

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv/installed
	.venv/bin/python -m pytest $(PYTEST_OPTIONS) -m "not slow"

test-all: .venv/installed
	.venv/bin/python -m pytest $(PYTEST_OPTIONS)

test-oldest: .venv/installed
	.venv/bin/uv venv --quiet --clear --python .venv/bin/python .venv-oldest
	.venv/bin/uv pip compile --quiet --no-deps --resolution lowest-direct --extra s3 \
		--python .venv-oldest --output-file .venv-oldest/bounds.txt pyproject.toml
	.venv/bin/uv pip install --quiet --python .venv-oldest \
		--constraint .venv-oldest/bounds.txt --editable ".[test]"
	.venv-oldest/bin/python -m pytest $(PYTEST_OPTIONS) -m "not slow"
	.venv-oldest/bin/python -m pytest tests/e2e/test_push_to_pull.py tests/operations/test_postgres.py

lint: .venv/installed
	.venv/bin/pip install --quiet --editable ".[lint,s3,torch]"
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/installed .venv-peers/installed
	.venv/bin/python -m benchmarks $(BENCH_OPTIONS)

# MLflow, kserve-storage and tritonclient conflict with our pins, so they live apart.
INSTALL ?= .venv-peers/bin/pip install
.venv-peers/installed: tests/support/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(INSTALL) --quiet --requirement $<
	touch $@

.venv/installed: EXTRAS = [test]
%/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "onnxgate needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --editable ".$(EXTRAS)"
	touch $@
