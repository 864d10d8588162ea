"""Recordings: their format, reading and writing them, and the node's flight recorder with its own process."""
