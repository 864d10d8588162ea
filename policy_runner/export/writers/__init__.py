"""Networks to files, each compared with its source."""
