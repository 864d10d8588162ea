"""Message bytes to Frames and JointCommands to bytes, for the node and for bags alike."""
