"""The ActiveMQ spout."""
