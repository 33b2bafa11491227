# Each target makes the virtual environment that it needs. Set PYTHON to choose the interpreter.
# The tests' oracle, cvxpy, cannot be installed on 3.15 yet, so all but the demo default to 3.14.
DEMO_PYTHON := $(or $(PYTHON),python3)
PYTHON ?= python$(shell cat .python-version)
SOURCES := pyproject.toml meson.build meson.options $(shell find src -type f -not -name '*.pyc')
BUILD_REQUIRES = $(PYTHON) -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'], sep='\n')"

# A kept build directory makes a rebuild incremental.
IN_VENV = PATH="$(CURDIR)/.venv/bin:$$PATH"
INSTALL = $(IN_VENV) pip install --quiet --no-build-isolation

.PHONY: demo test test-checked lint docs bench clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/diabetes_path.py

test: .venv/installed
	.venv/bin/pytest --numprocesses=2 --dist=worksteal

# Cython checks the memoryviews, and the sanitisers check raw pointers and the C kernels.
test-checked: .venv/installed
	$(INSTALL) --no-deps --upgrade --target build/checked-site -Cbuild-dir=build/checked \
		-Csetup-args=-Dboundscheck=true -Csetup-args=-Doptimization=1 \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false .
	PYTHONPATH=build/checked-site ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		UBSAN_OPTIONS=halt_on_error=1 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		.venv/bin/pytest --capture=sys -m 'not unsanitised'

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	$(IN_VENV) cython-lint src/regcore/*.pyx src/regcore/*.pxd
	.venv/bin/mypy

# A broken link or docstring, or a public name that the reference lacks, is an error.
docs: .venv/installed
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# One of celer's dependencies has no wheel, and is built here without isolation.
bench: .venv/installed
	$(INSTALL) --upgrade setuptools
	$(INSTALL) -Cbuild-dir=build/release '.[bench]'
	.venv/bin/python -m bench.race $(RACE)

clean:
	rm -rf .venv .venv-demo build dist

.venv-demo/installed: $(SOURCES)
	$(DEMO_PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet .
	touch $@

.venv/created: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BUILD_REQUIRES) > .venv/build-requirements.txt
	.venv/bin/pip install --quiet -r .venv/build-requirements.txt ninja
	touch $@

.venv/installed: .venv/created $(SOURCES)
	$(INSTALL) -Cbuild-dir=build/release '.[test,lint,docs]'
	touch $@
