"""The plates pipeline."""
