"""Measurements of speed (`python -m benchmarks`) and of accuracy (`benchmarks.accuracy`). Not part of the wheel."""
