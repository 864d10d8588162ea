PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# A sourced ROS 2 brings its own rclpy. The wheels are for machines without one.
ROS := $(if $(ROS_DISTRO),,ros,)
# The tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo setup test lint format docs bench soak

demo: .venv/.demo  ## Walk the bundled robot. Options go in ARGS, as in ARGS="--video demo.mp4".
	$(BIN)/policy-runner demo $(ARGS)

setup: .venv/.dev  ## Build .venv, with everything that the tests need.

test: lint .venv/.messages .venv/.cyclone .venv-gpu
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: setup  ## Write the generated reference pages.
	$(BIN)/python docs/generate.py

bench: setup
	$(BIN)/python benchmarks/loop.py

soak: setup
	$(BIN)/python benchmarks/soak.py

.venv/.pip:
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
	touch $@

.venv/.demo: setup.py | .venv/.pip
	$(PIP) -e ".[$(ROS)cpu,sim]" || $(PIP) -e ".[cpu,sim]"  # not every Python has ROS wheels
	touch $@

.venv/.dev: setup.py requirements-dev.txt | .venv/.pip
	$(PIP) -r requirements-dev.txt -e ".[$(ROS)cpu,sim,bags,dataset]"
	touch $@ .venv/.demo

# Where one of these cannot be had, its tests skip.
.venv/.messages: test/support/message_packages.py .venv/.dev
	-cd test && ../$(BIN)/python -m support.message_packages && touch ../$@

.venv/.cyclone: test/support/cyclone.py .venv/.dev
	-cd test && ../$(BIN)/python -m support.cyclone && touch ../$@

# Apart from .venv, where it would overwrite the CPU build.
.venv-gpu: | .venv/.pip
	-$(PIP) --no-deps --target $@ onnxruntime-gpu
