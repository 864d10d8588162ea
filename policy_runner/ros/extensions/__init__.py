"""The optional parts of the policy node, one a file."""
