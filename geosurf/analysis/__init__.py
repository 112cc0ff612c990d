"""The context-enriched explanation space, on tables."""
