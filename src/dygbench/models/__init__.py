"""Shared blocks, then one file per model, in a folder per family."""
