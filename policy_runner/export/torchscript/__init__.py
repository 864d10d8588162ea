"""TorchScript archives to networks whose state is explicit."""
