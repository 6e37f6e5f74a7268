"""A task's batches as device tensors of few shapes, so that a captured step can replay them."""
