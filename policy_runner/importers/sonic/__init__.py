"""SONIC release folders: their observation config, and the constants that it leaves out."""
