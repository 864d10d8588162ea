"""Running SONIC: checking a release against its own graphs, and the pair for rollouts."""
