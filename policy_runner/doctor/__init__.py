"""Preflight checks on a few seconds of a live graph or of a bag. No ROS here."""
