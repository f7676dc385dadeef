# The targets use ROS 2 if it is sourced. Otherwise they install its community wheels into a venv.
PYTHON ?= python3
# The install skips byte-compilation to save time, so the first import must write the cache.
unexport PYTHONDONTWRITEBYTECODE

ifdef ROS_DISTRO
RUN := $(PYTHON)
READY :=
else
RUN := .venv/bin/python
READY := .venv/ready
endif

KERNELS := pixtrack_ros/tracking/kernels
SUFFIX := $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))")
COMPILED := $(patsubst %.py,%$(SUFFIX),$(wildcard $(KERNELS)/[a-z]*.py))

.PHONY: build kernels demo console test test-core test-nodes test-browser test-demo reference

demo: build
	$(RUN) -m pixtrack_ros demo

console: build
	$(RUN) -m pixtrack_ros demo --console

test: build
	$(MAKE) --jobs 2 --keep-going --output-sync --no-print-directory test-core test-nodes

# Low priority: these use the CPU time that the real-time node tests leave idle.
test-core: build
	nice $(RUN) -m pytest --numprocesses 2 --dist loadfile --ignore test/ros

test-nodes: build
	$(RUN) -m pytest --numprocesses 2 --dist loadfile test/ros \
		--ignore-glob '*/test_browser_*.py' --ignore test/ros/test_demo.py

# Needs chromium, and the Python package playwright.
test-browser: build
	$(RUN) -m pytest --numprocesses 2 --dist loadfile test/ros/test_browser_*.py

test-demo: build
	$(RUN) -m pytest test/ros/test_demo.py

reference: build
	$(RUN) -m pixtrack_ros.ros.reference docs/reference.md

# In two steps, since installing the venv compiles the kernels too.
build: $(READY)
	@$(MAKE) --no-print-directory kernels

kernels: $(COMPILED)
	@:

$(COMPILED) &: $(wildcard $(KERNELS)/[a-z]*.py $(KERNELS)/*.pxd)
	$(RUN) setup.py --quiet build_ext --inplace
	@touch $(COMPILED)

.venv/ready: setup.py
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile setuptools Cython --editable '.[ros-wheels,test]'
	@touch $@ $(COMPILED)
