"""Tracking against the map, place recognition and loop closing."""
