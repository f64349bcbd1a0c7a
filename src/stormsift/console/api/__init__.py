"""The JSON API: a module of routes for each pipeline, and one for what they share."""
