"""Settings: their types, the sections that all pipelines share, and loading."""
