"""The process that damps the robot when the node cannot. It loads no bundle: the node tells it all it needs."""
