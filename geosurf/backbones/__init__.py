"""Architectures that turn vertex maps into tokens."""
