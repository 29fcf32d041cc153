"""The result files, the report and the closing tables, and errors against ground truth."""
