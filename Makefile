PYTHON ?= python3
# Debian's python3-cv-bridge. Without it, the tests of colour images skip.
CV_BRIDGE ?= /usr/lib/python3/dist-packages/cv_bridge

.PHONY: demo test acceptance lint

demo: .venv/product
	.venv/bin/mr-slam demo

test: .venv/tools .venv-ros/tools
	.venv/bin/pytest -m "not acceptance" --ignore test/ros
	.venv-ros/bin/pytest -m "not acceptance" test/ros

acceptance: .venv/tools .venv-ros/tools
	.venv/bin/pytest -m acceptance -s --ignore test/ros
	.venv-ros/bin/pytest -m acceptance -s test/ros

lint: .venv/tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv/product: setup.py package.xml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -e .
	touch $@

.venv/tools: .venv/product test/requirements.txt
	.venv/bin/pip install --quiet -r test/requirements.txt -e ".[train]"
	touch $@

# PyPI's rclpy restarts the interpreter to set its library path, so it is kept apart.
.venv-ros/tools: setup.py package.xml test/ros/requirements.txt $(wildcard $(CV_BRIDGE))
	$(PYTHON) -m venv .venv-ros
	.venv-ros/bin/pip install --quiet -r test/ros/requirements.txt -e .
	if [ -d $(CV_BRIDGE) ]; then ln -sfn $(CV_BRIDGE) .venv-ros/lib/python3*/site-packages/; fi
	touch $@
