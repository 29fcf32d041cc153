"""Federated training of the place model, which is built on Flower."""

import logging

# Flower's log has a dozen lines a round, and tracebacks for what `strategy` explains in one line.
logging.getLogger("flwr").disabled = True
