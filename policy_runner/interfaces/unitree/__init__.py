"""Unitree's `lowstate` and `lowcmd`, for both message families."""
