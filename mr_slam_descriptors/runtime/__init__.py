"""The offline runner, worker processes and signals."""
