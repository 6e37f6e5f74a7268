"""Finished trials, checkpoints and leak checks under `results/store`. No torch."""
