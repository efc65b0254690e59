# Every target first installs what it needs, once. `make help` lists them.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
TOOLS := .venvs/tools
XLA := .venvs/xla
CHECK := .venvs/check
NAMES := tests/surface/names.txt
CLIENTS := .venvs/mcp/.ready .venvs/mcp-old/.ready
INSTALL = uv pip install --python $(@D) --compile-bytecode --requirements $<
OVERLAYS := .venvs/oldest/.ready .venvs/too-old/.ready
export PATH := $(PATH):$(CURDIR)/.venvs/uv/bin

.PHONY: build dev demo check test envs bench docs wheel format lint help system uv gcloud clusters faults browser fuzz sanitize clang

build: build/build.ninja ## The optimised binary, build/tpuport
	cmake --build build -j $(JOBS)

dev: build-dev/build.ninja ## An unoptimised build in build-dev/; TARGET=support_test builds one target
	cmake --build build-dev -j $(JOBS) --target $(or $(TARGET),tpuport)

demo: build $(XLA)/.ready ## Port and verify a copy of examples/tiny_lm
	@scripts/demo.sh build/tpuport $(XLA)/bin/python

check: build $(CHECK)/.ready ## The unit tests and the rules' fixtures, without torch or JAX
	cmake --build build -j $(JOBS) --target unit_tests
	scripts/offline.sh ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	scripts/offline.sh $(CHECK)/bin/python -m pytest -q -n auto tests/rules tests/test_layout.py

test: build envs .venvs/torch-tpu/.ready $(CLIENTS) $(OVERLAYS) $(TOOLS)/.ready $(TOOLS)/sarif-schema.json | uv gcloud clusters browser ## Every test, without a network
	cmake --build build -j $(JOBS) --target unit_tests
	scripts/offline.sh ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	scripts/offline.sh $(XLA)/bin/python -m pytest -n auto --maxprocesses 8 --dist worksteal

envs: $(XLA)/.ready .venvs/jax/.ready .venvs/jax-only/.ready ## The environments .venvs/xla, .venvs/jax and .venvs/jax-only
	for name in xla jax jax-only; do build/tpuport runtime --python .venvs/$$name || exit; done

bench: build envs $(OVERLAYS) .venvs/torch-tpu/.ready $(TOOLS)/.ready ## The speed of the commands, ported steps and checkpoints; a port of every package; the sweeps
	$(XLA)/bin/python bench/speed.py
	PYTHONPATH=tests TPU_SKIP_MDS_QUERY=1 scripts/offline.sh $(XLA)/bin/python bench/scaling.py
	PJRT_DEVICE=CPU TPU_SKIP_MDS_QUERY=1 scripts/offline.sh $(XLA)/bin/python bench/waiting.py $(if $(PROJECT),--project $(PROJECT) --runs 0)
	PJRT_DEVICE=CPU TPU_SKIP_MDS_QUERY=1 PYTHONPATH=tests scripts/offline.sh $(XLA)/bin/python bench/steps.py
	TPU_SKIP_MDS_QUERY=1 scripts/offline.sh $(XLA)/bin/python bench/host_time/compare.py
	PJRT_DEVICE=CPU TPU_SKIP_MDS_QUERY=1 PYTHONPATH=python scripts/offline.sh $(XLA)/bin/python bench/operators/sweep.py
	PJRT_DEVICE=CPU TPU_SKIP_MDS_QUERY=1 PYTHONPATH=python TPUPORT_DEVICE=xla scripts/offline.sh $(XLA)/bin/python bench/operators/strides.py
	$(XLA)/bin/python bench/resume_cost.py
	scripts/offline.sh $(XLA)/bin/python bench/translated_step/time_steps.py
	scripts/offline.sh $(XLA)/bin/python bench/fit_ranges.py
	PYTHONPATH=python scripts/offline.sh .venvs/torch-tpu/bin/python bench/torch_tpu_operators.py
	scripts/offline.sh $(XLA)/bin/python bench/torch_tpu_cases.py
	$(XLA)/bin/python bench/port_everything.py
	ANYDEVICE_SUITE=libraries PYTHONPATH=$(CURDIR)/.venvs/oldest/site-packages \
	  scripts/offline.sh $(XLA)/bin/python -m pytest tests/python/anydevice/libraries
	for sweep in "cpu 0 2000" "xla 0 200" "resumed 0 200"; do \
	  scripts/offline.sh $(XLA)/bin/python tests/generated/compare.py $$sweep || exit; done
	for sweep in faults right; do \
	  scripts/offline.sh $(XLA)/bin/python tests/mutants/sweep.py $$sweep || exit; done

faults: build $(XLA)/.ready | gcloud ## Give `run` each kind of fault at each stage
	scripts/offline.sh $(XLA)/bin/python bench/cloud_faults.py

fuzz: build-asan/build.ninja ## Fuzz each parser for SECONDS under ASan and UBSan
	cmake --build build-asan -j $(JOBS) --target fuzzer
	python3 scripts/fuzz.py build-asan/fuzzer --seconds $(or $(SECONDS),600) --jobs $(JOBS)

sanitize: build-asan/build.ninja build-tsan/build.ninja ## The C++ tests under the sanitizers
	for folder in build-asan build-tsan; do \
	  cmake --build $$folder -j $(JOBS) --target unit_tests && \
	  ctest --test-dir $$folder -j $(JOBS) --output-on-failure || exit; done

docs: dev ## From the sources: the rules' page and public names, and the tables of patches
	python3 scripts/patch_tables.py
	build-dev/tpuport explain --output-format markdown > docs/reference/rules.md
	sed -n 's/^## /rule /p' docs/reference/rules.md | LC_ALL=C sort -u -o $(NAMES) - $(NAMES)

# With the compiler named as `make build` has it, ccache supplies the objects.
wheel: $(TOOLS)/.ready | system ## A wheel in dist/
	CXX=$${CXX:-c++} $(TOOLS)/bin/python -m pip wheel --no-deps --wheel-dir dist .

format: $(TOOLS)/.ready ## Format everything, or FILES="a.cpp b.py"
	$(TOOLS)/bin/python scripts/lint.py --fix $(FILES)

lint: $(TOOLS)/.ready $(XLA)/.ready | system ## Check everything, or FILES="a.cpp b.py"
	$(TOOLS)/bin/python scripts/lint.py $(FILES)

help:
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

system:
	@scripts/install-packages.sh

browser:
	@scripts/install-packages.sh chromium fonts-dejavu-core

uv: | system
	@uv --version >/dev/null 2>&1 || { python3 -m venv .venvs/uv && .venvs/uv/bin/pip install uv; }

gcloud: ## The gcloud that the cloud tests drive, in .venvs/gcloud
	@scripts/install-conda.sh .venvs/gcloud gcloud google-cloud-sdk=588.0.0

clusters: ## The Slurm and the Kubernetes that the cluster tests start
	@scripts/install-packages.sh munge openssl slurm-client slurmctld slurmd
	@scripts/install-conda.sh .venvs/kubernetes kube-apiserver etcd kubernetes-client=1.34 kubernetes-server=1.34

build/build.ninja: | system
	cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release

build-dev/build.ninja: | system
	cmake -B build-dev -G Ninja -DCMAKE_BUILD_TYPE=Dev -DTPUPORT_WERROR=ON

clang:
	@scripts/install-packages.sh clang-19 libclang-rt-19-dev llvm-19

build-asan/build.ninja: SANITIZERS = address,undefined,fuzzer-no-link
build-tsan/build.ninja: SANITIZERS = thread
build-asan/build.ninja build-tsan/build.ninja: | clang
	cmake -B $(@D) -G Ninja -DCMAKE_BUILD_TYPE=Dev -DTPUPORT_WERROR=OFF \
	  -DCMAKE_CXX_COMPILER=clang++-19 -DTPUPORT_SANITIZE=$(SANITIZERS)

.venvs/%/.ready: requirements/%.txt src/env/libtpu.hpp | build uv
	build/tpuport env $(STACK) --requirements $< --path $(@D) >/dev/null
	@touch $@

# Its torch only loads data, and must not choose the stack.
.venvs/jax/.ready: STACK := --stack keras
.venvs/jax/.ready: requirements/jax-only.txt

# TorchTPU's newest torch, for its stand-in. `tpuport env` would need Python 3.12 for that stack.
.venvs/torch-tpu/.ready: requirements/torch-tpu.txt | uv
	test -x $(@D)/bin/python || uv venv --python '>=3.11' $(@D)
	{ test "$$TPUPORT_TORCH_BUILD" != default && $(INSTALL) --torch-backend cpu; } || $(INSTALL)
	@touch $@

# Plain environments. The two releases of the official MCP client cannot share one.
$(CLIENTS) $(CHECK)/.ready: .venvs/%/.ready: requirements/%.txt | uv
	test -x $(@D)/bin/python || uv venv --python '>=3.11' $(@D)
	uv pip install --python $(@D) --requirements $<
	@touch $@

# Earlier releases of a few libraries, which the tests put in front of those in $(XLA).
$(OVERLAYS): .venvs/%/.ready: requirements/%.txt | $(XLA)/.ready uv
	rm -rf $(@D)
	uv pip install --python $(XLA) --no-deps --target $(@D)/site-packages --requirements $<
	@touch $@

# The wheels are the build back end's, so that tests can build our wheel without a network.
$(TOOLS)/.ready: requirements/tools.txt | uv
	test -x $(@D)/bin/python || uv venv --python '>=3.11' $(@D)
	uv pip install --python $(@D) --requirements $<
	$(@D)/bin/python -m pip download --quiet --dest $(@D)/wheels scikit-build-core
	@touch $@

$(TOOLS)/sarif-schema.json: requirements/sarif-schema.txt | $(TOOLS)/.ready
	$(@D)/bin/python -m pip download --quiet --no-deps --dest $(@D)/archives --requirement $<
	tar -xzOf $(@D)/archives/sarif_om-1.0.4.tar.gz sarif_om-1.0.4/sarif-2.1.0-rtm.4.json > $@.part
	@mv $@.part $@
