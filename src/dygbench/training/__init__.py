"""The trainer, its stacked trials and optimizer, and their checkpoints."""
