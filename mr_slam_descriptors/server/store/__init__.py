"""The saved map: its log of messages and its snapshots, in one SQLite file."""
