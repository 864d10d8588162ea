"""MJCF and URDF files, read as plain XML."""
