"""From tables and tensors to series, snapshots and events."""
