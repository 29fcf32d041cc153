"""Computes a 64-bit descriptor for each corner, and optionally a place code for an image."""
