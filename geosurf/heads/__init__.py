"""Decoders that turn tokens into a prediction."""
