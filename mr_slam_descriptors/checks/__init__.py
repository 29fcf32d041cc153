"""Looks for the usual mistakes in a recording, for `mr-slam check`."""
