"""A bundle at run time: observe, infer, act."""
