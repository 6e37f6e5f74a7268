"""Metrics, trial records and significance tests. No torch."""
