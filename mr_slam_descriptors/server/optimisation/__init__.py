"""Pose-graph optimisation and bundle adjustment."""
