"""Readers of the publishers' own file formats."""
