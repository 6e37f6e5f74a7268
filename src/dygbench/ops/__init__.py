"""Fused CPU kernels behind one dispatch."""
