"""Reads patches with known matches from each kind of training data. It needs no torch."""
