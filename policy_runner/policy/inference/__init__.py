"""onnxruntime sessions: threads, providers, bound buffers and recurrent state."""
