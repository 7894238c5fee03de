# `make run` and `make test` each do all their own set-up.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
NATIVE_SOURCES = $(shell find core ops platforms bindings examples tests \
	-name '*.h' -o -name '*.hpp' -o -name '*.c' -o -name '*.cpp' -o -name '*.cu' -o -name '*.mlu')
# Folders are listed too, since removing a file changes its folder.
PACKAGE_SOURCES = $(shell find CMakeLists.txt cmake core ops platforms bindings \
	-name __pycache__ -prune -o -print)

.PHONY: run test install lint format docs

run: install
	.venv/bin/opyard generate "Why is the sky blue?"

test: install
	.venv/bin/pytest tests --numprocesses=logical --maxprocesses=8 --dist=worksteal

install: build/installed

# Builds in ./build, so only what changed is compiled again.
build/installed: .venv/ready $(PACKAGE_SOURCES)
	.venv/bin/pip install --quiet --no-build-isolation --no-deps -C build-dir=build .
	touch $@

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/clang-format --dry-run --Werror $(NATIVE_SOURCES)
	.venv/bin/mypy ci cmake/generate build/generated/python/opyard

format: .venv/ready
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .
	.venv/bin/clang-format -i $(NATIVE_SOURCES)

docs: .venv/ready
	cd cmake && ../.venv/bin/python -B -m generate.emit_docs > ../docs/operators.md
	cd cmake && ../.venv/bin/python -B -m generate.emit_platform_docs > ../docs/operators-by-platform.md

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet 'pip>=25.1'
	.venv/bin/pip install --quiet --group dev
	.venv/bin/pip install --quiet --no-deps --group packers
	touch $@
