"""Models for streams of timed interactions."""
