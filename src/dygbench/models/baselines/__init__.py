"""Baselines: models without an optimizer, which import no torch."""
