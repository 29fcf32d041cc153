"""Reads ASL folders, bags and calibration files."""
