"""Checks, stores and acknowledges uplink messages."""
