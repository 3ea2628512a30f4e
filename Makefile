PYTHON ?= python3
BIN := .venv/bin
LIBRARIES := tests/libraries/requirements.txt
# The Keras 2 that those libraries import on TensorFlow itself.
KERAS_2 := tf-keras==2.22.0
KERAS_HUB := keras-hub==0.32.0
FOR_KERAS_HUB := huggingface_hub regex safetensors sentencepiece "tokenizers<1"

.PHONY: demo test test-full interop libraries platforms lint api bench dist gpu-check

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@

demo: .venv/ready
	$(BIN)/tailrace demo

test: .venv/ready
	$(BIN)/pytest -q -n auto

# Adds the largest gradients, and every row of the op table in every dtype and every kind of graph.
test-full: .venv/ready
	TAILRACE_OPS=full $(BIN)/pytest -q -n auto

.venv-interop/ready: pyproject.toml $(LIBRARIES)
	$(PYTHON) -m venv .venv-interop
	.venv-interop/bin/pip install --quiet --editable ".[keras,onnx,mpi,remote]" "jax>=0.10.2" onnxruntime pytest pytest-xdist tensorboard "tensorflow-cpu==2.22.*"
	.venv-interop/bin/pip install --quiet --no-deps -r $(LIBRARIES) $(KERAS_2)
	touch $@

# Compares with TensorFlow itself, which is kept out of the main environment. Its CPU kernels take
# channels first only with oneDNN, which it leaves off on some processors. But with oneDNN it aborts in
# one of the layers' max-pool gradients.
interop: .venv-interop/ready
	sh tools/install_cross_tools.sh
	TF_CPP_MIN_LOG_LEVEL=2 TF_ENABLE_ONEDNN_OPTS=1 .venv-interop/bin/pytest -q -rs -n auto --dist loadfile tests/interop --ignore tests/interop/test_whole_layers.py
	TF_CPP_MIN_LOG_LEVEL=2 TF_ENABLE_ONEDNN_OPTS=0 .venv-interop/bin/pytest -q -rs tests/interop/test_whole_layers.py
	.venv-interop/bin/pytest -q -rs -n auto tests/libraries/test_cases.py -k "tfp or gpflow or deepxde or sonnet or protocols or dataset"

.venv-libraries/ready: pyproject.toml $(LIBRARIES)
	$(PYTHON) -m venv .venv-libraries
	.venv-libraries/bin/pip install --quiet --editable ".[keras,onnx,remote]" pytest pytest-xdist gast networkx opt_einsum requests setuptools six sympy termcolor wrapt $(FOR_KERAS_HUB)
	.venv-libraries/bin/pip install --quiet --no-deps -r $(LIBRARIES) $(KERAS_HUB)
	touch $@

# Runs TensorFlow Probability, GPflow and the other libraries, with no TensorFlow installed.
libraries: .venv-libraries/ready
	PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python .venv-libraries/bin/pytest -q -rs -n auto --dist loadfile tests/libraries
	.venv-libraries/bin/python tests/libraries/sweep/run.py

# Runs the cases natively on Windows under Wine, on Arm under qemu, and on other Pythons. ON=windows picks one.
platforms:
	$(PYTHON) tools/platforms.py $(ON)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api:
	$(PYTHON) tools/generate_api.py

.venv-bench/ready: pyproject.toml $(LIBRARIES)
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable ".[keras,onnx]" "tensorflow-cpu==2.22.*" jax numba torch==2.13.0 matplotlib onnxruntime $(FOR_KERAS_HUB)
	.venv-bench/bin/pip install --quiet --no-deps openvino  # Its dependencies are telemetry.
	.venv-bench/bin/pip install --quiet --no-deps -r $(LIBRARIES) $(KERAS_2) $(KERAS_HUB) numpyro==0.22.0
	.venv-bench/bin/python -m compileall -q src
	touch $@

# Times tailrace beside its peers. Run it on an idle machine; docs/performance.md explains the figures.
bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/run.py
	.venv-bench/bin/python benchmarks/run.py --suite benchmarks/more --who tailrace,jax.jit
	.venv-bench/bin/python benchmarks/run.py --suite benchmarks/wide
	.venv-bench/bin/python benchmarks/run.py --suite benchmarks/libraries
	.venv-bench/bin/python benchmarks/run.py --suite benchmarks/inputs --who tailrace,scipy
	.venv-bench/bin/python benchmarks/models.py
	.venv-bench/bin/python benchmarks/generate.py
	.venv-bench/bin/python benchmarks/sweep.py
	.venv-bench/bin/python benchmarks/costs.py
	.venv-bench/bin/python benchmarks/peak.py
	.venv-bench/bin/python benchmarks/eager.py
	.venv-bench/bin/python benchmarks/scaling.py
	.venv-bench/bin/python benchmarks/keras_models.py
	.venv-bench/bin/python benchmarks/replicas.py

# Checks and times GPU:0, or else XLA_CPU:0, in under 8 minutes. It installs nothing: $(PYTHON) must have JAX.
gpu-check:
	$(PYTHON) tools/gpu_check.py

# Builds the source archive, and from it the wheel.
dist:
	$(PYTHON) -m venv .venv-dist
	.venv-dist/bin/pip install --quiet build twine
	rm -rf dist
	.venv-dist/bin/python -m build
	.venv-dist/bin/twine check --strict dist/*
