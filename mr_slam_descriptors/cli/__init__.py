"""The mr-slam command."""
