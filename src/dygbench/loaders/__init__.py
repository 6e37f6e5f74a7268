"""Batches: event history, neighbor sampling and graph windows."""
