"""Simulated fleets, for the demo and the tests."""
