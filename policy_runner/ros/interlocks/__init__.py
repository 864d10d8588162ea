"""The checks that every node has: the emergency stop, and other commanders."""
