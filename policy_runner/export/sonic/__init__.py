"""Exporting a SONIC release: as a bundle, for batches, and with smaller weights."""
