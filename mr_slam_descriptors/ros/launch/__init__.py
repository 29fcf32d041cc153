"""The processes that each launch file starts."""
