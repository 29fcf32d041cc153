"""Geometry, image pyramids, robust kernels and the shared numba kernels."""
