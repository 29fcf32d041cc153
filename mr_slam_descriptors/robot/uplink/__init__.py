"""Selects keyframes within the bandwidth budget, and delivers them to the server."""
