"""The delivery protocol: each record takes effect exactly once."""
