"""Reads images and their positions from each kind of data set."""
