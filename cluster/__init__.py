"""The whole stack as plain processes on one Linux machine, for development and tests. Not part of the wheel."""
