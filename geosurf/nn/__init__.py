"""Mesh layers, each usable alone."""
