"""The contract between training and the robot: its schema, loading and saving."""
