"""Loop closure, map merging and optimisation."""
