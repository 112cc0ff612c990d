"""What keeps a person's values out of anything that can be shared."""

FEWEST_PEOPLE = 5
"""Every mean in a model's folder or in a cohort's report covers at least this many people."""
