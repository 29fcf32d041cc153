"""Results on disk and on screen, and their error against ground truth."""
