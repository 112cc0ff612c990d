"""Whole networks: creating, running, saving and loading them."""
