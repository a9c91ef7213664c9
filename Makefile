PYTHON ?= python3
BIN := .venv/bin
OUTPUT ?= output/demo
WORKERS ?= 2
# File names reach the shell through the environment, so that any character in them is safe.
override VIDEO := $(value VIDEO)
export VIDEO OUTPUT
# conda's packages come without bytecode, and compiling PyTorch anew costs each process seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs kernels lint test setup

demo: setup
ifeq ($(VIDEO),)
	$(BIN)/python tools/make_sample_clip.py output/sample.mp4
	$(BIN)/python demo.py --input output/sample.mp4 --output "$$OUTPUT" $(ARGS)
else
	$(BIN)/python demo.py --input="$$VIDEO" --output "$$OUTPUT" $(ARGS)
endif

docs: setup
	$(BIN)/python tools/build_docs.py build/docs

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# Once, before every test process would do it for itself.
kernels: setup
	$(BIN)/python -c "from gtr_plus.checkpoint import load_checkpoint; \
		from gtr_plus.inference.writing import warm_up_tracker; warm_up_tracker(load_checkpoint())"

test: setup
	$(MAKE) --jobs $(WORKERS) --output-sync kernels lint docs
	PLAIN_PYTHON="$$($(PYTHON) -c 'import sys; print(sys.executable)')" \
		$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

setup: .venv/.complete

.venv/.complete: environment.yml pyproject.toml setup.py
	$(PYTHON) -m pip install --quiet --upgrade --target build/bootstrap py-rattler PyYAML
	PYTHONPATH=build/bootstrap $(PYTHON) tools/create_env.py .venv
	touch $@
