PYTHON ?= python3
# The nodes need cv_bridge, and PyPI has no build of it for ROS 2. This is Debian's.
CV_BRIDGE ?= /usr/lib/python3/dist-packages/cv_bridge
MANIFESTS = setup.py package.xml requirements-robot.txt requirements-server.txt
QUICK = -m "not acceptance"

.PHONY: demo test test-core test-installs test-ros acceptance benchmark lint

demo: .venv/product
	.venv/bin/mr-slam demo

# The nodes run in real time, so they have the machine to themselves.
test: .venv/tools .venv-ros/tools
	$(MAKE) --jobs 2 --output-sync test-core test-installs
	$(MAKE) test-ros

test-core: .venv/tools
	.venv/bin/pytest $(QUICK) --ignore test/ros --ignore test/installs

test-installs: .venv-ros/tools
	.venv-ros/bin/pytest test/installs

test-ros: .venv-ros/tools
	.venv-ros/bin/pytest $(QUICK) test/ros

acceptance: .venv/tools .venv-ros/tools
	.venv/bin/pytest -m acceptance -s --ignore test/ros
	.venv-ros/bin/pytest -m acceptance -s test/ros

# ONLY="NAME..." picks some: see docs/benchmarks.md.
benchmark: .venv/tools .venv-ros/tools
	.venv/bin/pip install --quiet -r benchmarks/requirements.txt
	.venv/bin/python -m benchmarks $(ONLY)

lint: .venv/tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv/product: $(MANIFESTS)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -e .
	touch $@

.venv/tools: .venv/product test/requirements.txt
	.venv/bin/pip install --quiet -r test/requirements.txt -e ".[train,place]"
	touch $@

$(CV_BRIDGE):
	$(error The nodes need cv_bridge, which is not in $@. Run `apt install python3-cv-bridge`, \
	  or set CV_BRIDGE to its folder. `make test-core` runs without it)

# PyPI's rclpy restarts the interpreter to set its library path, so it is kept apart.
.venv-ros/tools: $(MANIFESTS) test/ros/requirements.txt $(CV_BRIDGE)
	$(PYTHON) -m venv .venv-ros
	.venv-ros/bin/pip install --quiet -r test/ros/requirements.txt -e .
	ln -sfn $(CV_BRIDGE) .venv-ros/lib/python3*/site-packages/
	. .venv-ros/bin/activate && cmake -S test/ros/tf2_msgs -B .venv-ros/tf2_msgs --log-level ERROR \
	  -DCMAKE_PREFIX_PATH="$$VIRTUAL_ENV" -DCMAKE_INSTALL_PREFIX="$$VIRTUAL_ENV" \
	  && cmake --build .venv-ros/tf2_msgs --target install > /dev/null
	touch $@
