"""Model selection, successive halving and early stopping. No torch."""
