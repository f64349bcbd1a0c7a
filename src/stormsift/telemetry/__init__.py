"""The telemetry pipeline."""
