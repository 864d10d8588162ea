"""Trained policies to bundles. No other package imports torch."""
