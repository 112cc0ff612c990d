"""Maps that explain predictions, and their regional summaries."""
