"""How well a saved model does on a labelled cohort, in the terms that a paper needs."""
