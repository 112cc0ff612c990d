"""What the two reports say for each kind of target: one file for each task."""
