"""Files and broker messages, decoded into Arrow columns."""
