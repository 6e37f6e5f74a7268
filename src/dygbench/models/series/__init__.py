"""Models for time series on a static graph."""
