"""Containers, splits, scalers and negative samplers: from a graph to typed prepared data."""
