"""Observation terms, their history and reference motions."""
