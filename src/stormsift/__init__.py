"""Stormsift turns raw sensor streams into findings, on files or on Apache Storm."""

__version__ = "0.1.0"
