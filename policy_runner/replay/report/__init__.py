"""A replay's results for people and for CI."""
