"""Trains the patch descriptor and the place model. Robots never import this package."""
