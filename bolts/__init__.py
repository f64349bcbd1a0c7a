"""Storm's side of the detectors and of the sink."""
