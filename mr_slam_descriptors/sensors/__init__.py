"""Measurements, rigs and camera models."""
