"""Zennit and Captum behind one call, and measures of faithfulness."""
