"""State and command types, rotations, robot presets, file handling and errors."""
