"""The robot's side of each interface, as `sim_node` plays it."""
