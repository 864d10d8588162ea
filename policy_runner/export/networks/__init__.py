"""The torch blocks that every exported policy is built from."""
