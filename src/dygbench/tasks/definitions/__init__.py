"""The torch-free side of each task: its targets, scored items, metrics and prediction columns."""
