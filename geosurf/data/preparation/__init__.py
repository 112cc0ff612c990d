"""From a table and people's files to a stored cohort."""
