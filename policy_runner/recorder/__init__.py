"""The node's recorder: the control thread hands its frames to a process that keeps and writes them."""
