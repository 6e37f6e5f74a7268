"""Models for sequences of graphs."""
