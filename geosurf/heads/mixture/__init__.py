"""The solver behind the psp-mix head: it finds the subtypes, a projection for each, and their prototypes."""
