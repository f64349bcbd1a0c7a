"""The web console, the JSON API beneath it, and the endpoints for monitoring."""
