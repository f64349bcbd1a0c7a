"""The lift pipeline."""
