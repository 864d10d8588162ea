"""Training checkpoints to networks: safe loading, and one reader a format."""
