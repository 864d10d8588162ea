"""A contract derived from recorded runs, and proved against them. `derive.py` is the place to start."""
