PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint generate

demo: .venv/installed
	ci-bot local "/bot run --disable-fail-fast"

test: .venv/installed
	pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed
	ruff check .
	ruff format --check .
	mypy --strict
	lint-imports
	check-jsonschema --builtin-schema vendor.github-workflows workflows/*.yml
	check-jsonschema --builtin-schema vendor.github-actions action.yml
	zizmor --offline action.yml workflows/*.yml

# The two JSON Schemas, the nightly workflow, and the tables of docs/comments.md.
generate: .venv/installed
	python scripts/generate.py

.venv/installed: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --require-hashes --no-deps --requirement requirements/dev.txt
	.venv/bin/python -m pip install --quiet --no-deps --editable .
	touch $@
