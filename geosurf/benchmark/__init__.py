"""Comparing models under one protocol."""
