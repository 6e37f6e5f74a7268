"""What is predicted: targets, head, loss and metrics."""
